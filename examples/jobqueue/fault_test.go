//go:build !race

package jobqueue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/replica/replicatest"
	"github.com/tomcast/tomcast/tomcast"
)

const (
	jobCount          = 120
	enqueueInterval   = 200 * time.Millisecond
	visibilityTimeout = 2 * time.Second
	retryDelay        = time.Second
	// clockTolerance bounds the error of group time, which is estimated over the network.
	clockTolerance = 20 * time.Millisecond
)

// workload runs producers, workers and outboxes, each of which moves to a random node
// after every call, and records what they observe.
type workload struct {
	t       *testing.T
	ctx     context.Context
	cluster *replicatest.Cluster[replicatest.Instance]

	mu               sync.Mutex
	payloads         map[uint64]string    // by job ID, as enqueued
	hiddenUntil      map[uint64]time.Time // by job ID
	completionCounts map[uint64]int
	outcomes         map[uint64]Outcome
	reclaimCount     int
}

// This takes too long under the race detector, so `make test-jobqueue` runs it without.
func TestQueue_CompletesEveryJobOnceThroughFaultsAndUpgrade(t *testing.T) {
	open := func(cfg tomcast.Config) (replicatest.Instance, error) { return openPrevious(cfg) }
	upgrade := func(cfg tomcast.Config) (replicatest.Instance, error) { return Open(cfg) }
	replicatest.Run(t, open, func(t *testing.T, c *replicatest.Cluster[replicatest.Instance]) {
		c.SetDelay(time.Millisecond)
		c.SkewClock(2, time.Hour)
		ctx, cancel := context.WithCancel(c.Context())
		w := &workload{
			t: t, ctx: ctx, cluster: c,
			payloads: map[uint64]string{}, hiddenUntil: map[uint64]time.Time{}, completionCounts: map[uint64]int{}, outcomes: map[uint64]Outcome{},
		}
		var clients sync.WaitGroup
		defer clients.Wait()
		defer cancel()
		for _, client := range []func(){w.enqueueJobs, w.runWorker, w.runWorker, w.runWorker, w.runOutbox} {
			clients.Go(client)
		}

		for _, id := range c.IDs() {
			time.Sleep(time.Second)
			c.Upgrade(id, upgrade)
			other := id%3 + 1 // it has the previous release, except in the last round

			c.Crash(other)
			time.Sleep(time.Second)
			c.Start(other)

			c.Partition(id) // to its peers and clients, this is a frozen process
			time.Sleep(visibilityTimeout + time.Second)
			c.Heal()

			requireError(t, c.Replica(id).Node().Checkpoint(ctx), nil)
			c.Wipe(other)
			time.Sleep(time.Second)
			c.Crash(c.IDs()...)
			c.Start(c.IDs()...)
		}

		isDrained := func(q *Queue) bool { return q.LastID >= jobCount && q.Jobs.Len()+q.Outbox.Len()+q.Timers.Len() == 0 }
		requireError(t, c.Replica(1).(*Service).WaitUntil(ctx, isDrained), nil)
		time.Sleep(5 * time.Second) // for the clients that are repeating a call to learn its result
		w.assertEachJobCompletedOnce()
	})
}

func (w *workload) assertEachJobCompletedOnce() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.payloads) != jobCount || len(w.outcomes) != jobCount || w.reclaimCount < jobCount/3 {
		w.t.Errorf("%d jobs, %d outcomes and %d later attempts, expected %d, %d and at least %d", len(w.payloads), len(w.outcomes), w.reclaimCount, jobCount, jobCount, jobCount/3)
	}
	for id, payload := range w.payloads {
		if w.completionCounts[id] != 1 || w.outcomes[id] != (Outcome{JobID: id, Output: payload}) {
			w.t.Errorf("job %d (%s) was completed %d times, with the outcome %+v", id, payload, w.completionCounts[id], w.outcomes[id])
		}
	}
}

var errNotUpgraded = errors.New("the node has the previous release")

// callUntilApplied repeats call at random nodes until it succeeds or is refused.
func (w *workload) callUntilApplied(call func(context.Context, replicatest.Instance) error) error {
	for w.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
		err := call(ctx, w.cluster.Replica(1+rand.N[clock.ProcessID](3)))
		cancel()
		if err == nil || errors.Is(err, replica.ErrRefused) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return w.ctx.Err()
}

func (w *workload) callUpgraded(call func(context.Context, *Service) error) error {
	return w.callUntilApplied(func(ctx context.Context, instance replicatest.Instance) error {
		service, isUpgraded := instance.(*Service)
		if !isUpgraded {
			return errNotUpgraded
		}
		return call(ctx, service)
	})
}

func (w *workload) enqueueJobs() {
	for number := range jobCount {
		payload := fmt.Sprint("job ", number)
		key := tomcast.Key{Name: payload}
		var id uint64
		err := w.callUntilApplied(func(ctx context.Context, instance replicatest.Instance) (err error) {
			switch service := instance.(type) {
			case *Service:
				id, err = service.SubmitOnce(ctx, key, Enqueue, Job{Payload: payload})
			case *replica.Service[previousQueue]:
				id, err = service.SubmitOnce(ctx, key, previousEnqueue, previousJob{Body: payload})
			}
			return err
		})
		if err != nil {
			return
		}
		w.mu.Lock()
		w.payloads[id] = payload
		w.mu.Unlock()
		time.Sleep(enqueueInterval)
	}
}

// runWorker abandons the first attempt at a sixth of the jobs, and fails it at another sixth.
func (w *workload) runWorker() {
	for {
		var lease Lease
		err := w.callUpgraded(func(ctx context.Context, service *Service) (err error) {
			lease, err = WaitAndClaim(ctx, service, visibilityTimeout)
			return err
		})
		if err != nil {
			return
		}
		w.recordLease(lease)
		switch isFirstAttempt := lease.ID.Attempt == 1; {
		case isFirstAttempt && lease.ID.JobID%6 == 0:
		case isFirstAttempt && lease.ID.JobID%6 == 1:
			w.failAttempt(lease)
		default:
			w.completeJob(lease)
		}
	}
}

// recordLease compares the lease with the correct clock, which no node's skew affects.
func (w *workload) recordLease(lease Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	latest := w.cluster.Now().Add(clockTolerance)
	if latest.Before(w.hiddenUntil[lease.ID.JobID]) {
		w.t.Errorf("%+v was granted at %v, while the job was hidden until %v", lease.ID, w.cluster.Now(), w.hiddenUntil[lease.ID.JobID])
	}
	if lease.Deadline.After(latest.Add(visibilityTimeout)) {
		w.t.Errorf("%+v was granted at %v with the deadline %v, so group time is ahead", lease.ID, w.cluster.Now(), lease.Deadline)
	}
	w.hiddenUntil[lease.ID.JobID] = lease.Deadline
	if lease.ID.Attempt > 1 {
		w.reclaimCount++
	}
}

func (w *workload) failAttempt(lease Lease) {
	w.mu.Lock()
	w.hiddenUntil[lease.ID.JobID] = lease.Deadline.Add(retryDelay - visibilityTimeout)
	w.mu.Unlock()
	_ = w.callUpgraded(func(ctx context.Context, service *Service) error { // if it is refused, the lease has expired
		_, err := service.Submit(ctx, Retry, Failure{Lease: lease.ID, Delay: retryDelay})
		return err
	})
}

func (w *workload) completeJob(lease Lease) {
	key := tomcast.Key{Name: fmt.Sprint("complete ", lease.ID)}
	err := w.callUpgraded(func(ctx context.Context, service *Service) error {
		_, err := service.SubmitOnce(ctx, key, Complete, Completion{Lease: lease.ID, Output: lease.Job.Payload})
		return err
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil:
		w.completionCounts[lease.ID.JobID]++
	case errors.Is(err, ErrLeaseExpired) && w.cluster.Now().Add(clockTolerance).Before(lease.Deadline):
		w.t.Errorf("%+v expired by %v, before its deadline %v", lease.ID, w.cluster.Now(), lease.Deadline)
	}
}

func (w *workload) runOutbox() {
	_ = w.callUpgraded(func(ctx context.Context, service *Service) error { // it ends with w.ctx
		return RunOutbox(ctx, service, func(_ context.Context, outcome Outcome) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.outcomes[outcome.JobID] = outcome
			return nil
		})
	})
}
