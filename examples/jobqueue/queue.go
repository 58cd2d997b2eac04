// Package jobqueue is a replicated job queue, with a blocking claim, a visibility
// timeout, retries and an outbox.
//
//	service, err := jobqueue.Open(cfg)
//	id, err := service.SubmitOnce(ctx, tomcast.Key{Name: orderID}, jobqueue.Enqueue, jobqueue.Job{Payload: "resize 1.png"})
//	lease, err := jobqueue.WaitAndClaim(ctx, service, time.Minute)
//	_, err = service.Submit(ctx, jobqueue.Complete, jobqueue.Completion{Lease: lease.ID, Output: "done"})
//
// This file is the state machine, and worker.go has the loops that run beside it.
package jobqueue

import (
	"errors"
	"fmt"
	"time"

	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// Limits.
const (
	MaxJobs     = 100_000 // including the finished ones in the outbox
	MaxTextSize = 4 << 10 // of a payload or an output, in bytes
	MaxAttempts = 10
)

// Refusals.
var (
	ErrFull         = errors.New("the queue is full")
	ErrEmpty        = errors.New("no job is ready")
	ErrLeaseExpired = errors.New("the lease has expired")
	ErrInvalid      = errors.New("invalid argument")
)

// Queue is the replicated state. An unfinished job is either in Ready or in Timers.
type Queue struct {
	LastID uint64 `replica:"Sequence"` // a renamed field keeps its stored name
	Jobs   replica.OrderedMap[uint64, JobState]
	Ready  replica.OrderedMap[uint64, struct{}]
	// Timers holds the end of a job's visibility timeout or retry delay.
	Timers replica.Timers[uint64]
	Outbox replica.OrderedMap[uint64, Outcome]
}

type (
	// Job is a unit of work.
	Job struct {
		Payload string `replica:"Body"`
	}
	// JobState is an unfinished job.
	JobState struct {
		Job          Job
		AttemptCount int
		IsLeased     bool
	}
	// LeaseID names one attempt at a job.
	LeaseID struct {
		JobID   uint64
		Attempt int
	}
	// Lease hides a job from other workers until Deadline, in group time.
	Lease struct {
		ID       LeaseID
		Job      Job
		Deadline time.Time
	}
	// Completion finishes a job.
	Completion struct {
		Lease  LeaseID
		Output string
	}
	// Failure ends an attempt, and makes the job ready again after Delay.
	Failure struct {
		Lease LeaseID
		Delay time.Duration
	}
	// Outcome is a finished job, whose side effect is yet to be acknowledged.
	Outcome struct {
		JobID     uint64
		Output    string
		HasFailed bool // in all of its MaxAttempts
	}
)

var commands replica.CommandSet[Queue]

// The commands. Claim takes the visibility timeout, and Acknowledge a job's ID.
var (
	Enqueue     = commands.Define("enqueue", (*Queue).enqueue)
	Claim       = commands.Define("claim", (*Queue).claim)
	Complete    = commands.Define("complete", (*Queue).complete)
	Retry       = commands.Define("retry", (*Queue).retry)
	Acknowledge = commands.Define("acknowledge", (*Queue).acknowledge)
)

// Service is one node's copy of the queue.
type Service = replica.Service[Queue]

// Open starts a node.
func Open(cfg tomcast.Config) (*Service, error) {
	cfg.Application = "jobqueue"
	return commands.Open(cfg, new(Queue))
}

func (q *Queue) enqueue(_ replica.CommandInfo, job Job) (id uint64, err error) {
	if len(job.Payload) > MaxTextSize {
		return 0, fmt.Errorf("%w: the payload exceeds %d bytes", ErrInvalid, MaxTextSize)
	}
	if q.Jobs.Len()+q.Outbox.Len() >= MaxJobs {
		return 0, ErrFull
	}
	q.LastID++
	q.Jobs.Set(q.LastID, JobState{Job: job})
	q.Ready.Set(q.LastID, struct{}{})
	return q.LastID, nil
}

func (q *Queue) claim(info replica.CommandInfo, visibilityTimeout time.Duration) (Lease, error) {
	if visibilityTimeout <= 0 {
		return Lease{}, fmt.Errorf("%w: the visibility timeout is %v", ErrInvalid, visibilityTimeout)
	}
	for id := range q.Ready.All() { // the oldest
		state, _ := q.Jobs.Get(id)
		state.AttemptCount++
		state.IsLeased = true
		deadline := info.GroupTime.Add(visibilityTimeout)
		q.Jobs.Set(id, state)
		q.Ready.Delete(id)
		q.Timers.Set(id, deadline)
		return Lease{ID: LeaseID{id, state.AttemptCount}, Job: state.Job, Deadline: deadline}, nil
	}
	return Lease{}, ErrEmpty
}

func (q *Queue) complete(_ replica.CommandInfo, c Completion) (struct{}, error) {
	if len(c.Output) > MaxTextSize {
		return struct{}{}, fmt.Errorf("%w: the output exceeds %d bytes", ErrInvalid, MaxTextSize)
	}
	err := q.checkLease(c.Lease)
	if err == nil {
		q.finishJob(Outcome{JobID: c.Lease.JobID, Output: c.Output})
	}
	return struct{}{}, err
}

func (q *Queue) retry(info replica.CommandInfo, f Failure) (struct{}, error) {
	err := q.checkLease(f.Lease)
	if err == nil {
		q.endLease(f.Lease.JobID)
		q.Timers.Set(f.Lease.JobID, info.GroupTime.Add(f.Delay))
	}
	return struct{}{}, err
}

func (q *Queue) acknowledge(_ replica.CommandInfo, id uint64) (existed bool, err error) {
	return q.Outbox.Delete(id), nil
}

// NextDeadline implements [replica.TimerHandler].
func (q *Queue) NextDeadline() time.Time { return q.Timers.NextDeadline() }

// OnTimer implements [replica.TimerHandler].
func (q *Queue) OnTimer(now time.Time) {
	for id := range q.Timers.Expire(now) {
		state := q.endLease(id)
		if state.AttemptCount < MaxAttempts {
			q.Ready.Set(id, struct{}{})
		} else {
			q.finishJob(Outcome{JobID: id, HasFailed: true})
		}
	}
}

func (q *Queue) checkLease(lease LeaseID) error {
	state, _ := q.Jobs.Get(lease.JobID)
	if !state.IsLeased || state.AttemptCount != lease.Attempt {
		return fmt.Errorf("%w: job %d, attempt %d", ErrLeaseExpired, lease.JobID, lease.Attempt)
	}
	return nil
}

func (q *Queue) endLease(id uint64) JobState {
	state, _ := q.Jobs.Get(id)
	state.IsLeased = false
	q.Jobs.Set(id, state)
	return state
}

func (q *Queue) finishJob(outcome Outcome) {
	q.Jobs.Delete(outcome.JobID)
	q.Timers.Cancel(outcome.JobID)
	q.Outbox.Set(outcome.JobID, outcome)
}
