//go:build !race

package jobqueue

import (
	"time"

	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// This file is the previous release of the queue, before Queue.LastID and Job.Payload
// were renamed. It has its own stored types, and shares the logic.

type previousQueue struct {
	Sequence uint64
	Jobs     replica.OrderedMap[uint64, JobState]
	Ready    replica.OrderedMap[uint64, struct{}]
	Timers   replica.Timers[uint64]
	Outbox   replica.OrderedMap[uint64, Outcome]
}

type previousJob struct{ Body string }

func (p *previousQueue) updateAsQueue(update func(*Queue)) {
	q := Queue{p.Sequence, p.Jobs, p.Ready, p.Timers, p.Outbox}
	update(&q)
	*p = previousQueue{q.LastID, q.Jobs, q.Ready, q.Timers, q.Outbox}
}

func (p *previousQueue) NextDeadline() time.Time { return p.Timers.NextDeadline() }
func (p *previousQueue) OnTimer(now time.Time)   { p.updateAsQueue(func(q *Queue) { q.OnTimer(now) }) }

var previousCommands replica.CommandSet[previousQueue]

func definePrevious[C, R any](name string, handler func(*Queue, replica.CommandInfo, C) (R, error)) replica.CommandType[previousQueue, C, R] {
	return previousCommands.Define(name, func(p *previousQueue, info replica.CommandInfo, command C) (result R, err error) {
		p.updateAsQueue(func(q *Queue) { result, err = handler(q, info, command) })
		return result, err
	})
}

var (
	previousEnqueue = definePrevious("enqueue", func(q *Queue, info replica.CommandInfo, job previousJob) (uint64, error) {
		return q.enqueue(info, Job{Payload: job.Body})
	})
	_ = definePrevious("claim", (*Queue).claim)
	_ = definePrevious("complete", (*Queue).complete)
	_ = definePrevious("retry", (*Queue).retry)
	_ = definePrevious("acknowledge", (*Queue).acknowledge)
)

func openPrevious(cfg tomcast.Config) (*replica.Service[previousQueue], error) {
	cfg.Application = "jobqueue"
	return previousCommands.Open(cfg, new(previousQueue))
}
