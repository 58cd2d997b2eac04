package tomcast

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/protocol/engine"
)

// scheduler is the node's [driver.Host]: it runs each of the driver's workers on a
// goroutine of its own, and owns the clock and the timers.
type scheduler struct {
	node       *Node
	startedAt  time.Time
	wakeups    [driver.WorkerCount]chan struct{}
	timer      *time.Timer
	goroutines sync.WaitGroup
}

func (s *scheduler) init(n *Node) {
	s.node = n
	s.startedAt = time.Now()
	for worker := range s.wakeups {
		s.wakeups[worker] = make(chan struct{}, 1)
	}
}

func (s *scheduler) start() {
	n, d := s.node, s.node.driver
	s.timer = time.AfterFunc(math.MaxInt64, d.OnTimer)
	s.Wake(driver.WorkerApplier) // it begins with the stored history
	s.goroutines.Go(s.runTicker)
	s.goroutines.Go(func() { s.runWorker(driver.WorkerSender, s.proposeBatches) })
	s.goroutines.Go(func() {
		s.runWorker(driver.WorkerWriter, s.write)
		d.Step(nil) // waits for the step that stopped the node to queue its last writes
		s.write()   // now, since a callback may keep the node from closing
	})
	s.goroutines.Go(func() {
		n.guard.applierID.Store(getGoroutineID())
		s.runCallbackWorker(driver.WorkerApplier, d.RunApplier)
	})
	s.goroutines.Go(func() {
		n.guard.snapshotterID.Store(getGoroutineID())
		s.runCallbackWorker(driver.WorkerSnapshotter, d.RunSnapshotter)
	})
}

// wait returns once the goroutines of a stopped node have ended.
func (s *scheduler) wait() {
	s.goroutines.Wait()
	s.timer.Stop()
}

func (s *scheduler) Now() time.Duration         { return time.Since(s.startedAt) + 1 }
func (s *scheduler) SetTimer(at time.Duration)  { s.timer.Reset(at - s.Now()) }
func (s *scheduler) Go(task func())             { s.goroutines.Go(task) }
func (s *scheduler) OnEvent(event engine.Event) { s.node.logEvent(event) }
func (s *scheduler) OnProblem(err error)        { s.node.cfg.Logger.Warn(err.Error()) }

func (s *scheduler) Wake(worker driver.Worker) {
	select {
	case s.wakeups[worker] <- struct{}{}:
	default:
	}
}

func (s *scheduler) runWorker(worker driver.Worker, step func()) {
	for {
		select {
		case <-s.node.Done():
			return
		case <-s.wakeups[worker]:
			step()
		}
	}
}

// runCallbackWorker runs a worker that calls the application, and stops the node
// however that ends.
func (s *scheduler) runCallbackWorker(worker driver.Worker, step func()) {
	defer func() {
		// A callback may also end its goroutine, as a test's Fatal does.
		err := fmt.Errorf("%w: a callback ended its goroutine", ErrApplication)
		if cause := recover(); cause != nil {
			err = s.node.describePanic(s.node.driver.CallbackIndex(worker), cause)
		}
		s.node.driver.Stop(err)
	}()
	s.runWorker(worker, step)
}

func (s *scheduler) proposeBatches() {
	if _, hasInFlight := s.node.driver.SendQueue(); hasInFlight {
		runtime.Gosched() // let the senders that are ready to run join the batch
	}
	s.node.driver.Step(nil)
}

func (s *scheduler) write() {
	s.node.driver.BeginWrite()
	s.node.driver.FinishWrite()
}

func (s *scheduler) runTicker() {
	n := s.node
	ticker := time.NewTicker(n.cfg.Timeout / engine.TimeoutTicks)
	defer ticker.Stop()
	var waitLog waitLogger
	for {
		select {
		case <-n.Done():
			return
		case <-ticker.C:
		}
		n.driver.Tick(hasLinkActivity)
		n.guard.tick(n.driver.ApplierSteps())
		waitLog.tick(n)
	}
}
