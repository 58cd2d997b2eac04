package jobqueue

import (
	"context"
	"errors"
	"time"
)

// WaitAndClaim blocks until it has claimed a job. After an error a job may have been
// claimed nevertheless, and is then ready again when visibilityTimeout has passed.
func WaitAndClaim(ctx context.Context, service *Service, visibilityTimeout time.Duration) (Lease, error) {
	for {
		err := service.WaitUntil(ctx, func(q *Queue) bool { return q.Ready.Len() > 0 })
		if err != nil {
			return Lease{}, err
		}
		lease, err := service.Submit(ctx, Claim, visibilityTimeout)
		if !errors.Is(err, ErrEmpty) { // otherwise another worker was first
			return lease, err
		}
	}
}

// RunOutbox calls perform for each finished job, until it or the service returns an error.
// An outcome is acknowledged only afterwards, so it is performed at least once, and again
// after a crash or if several nodes run the outbox. Deduplicate by [Outcome.JobID].
func RunOutbox(ctx context.Context, service *Service, perform func(context.Context, Outcome) error) error {
	for {
		var oldest Outcome
		err := service.WaitUntil(ctx, func(q *Queue) bool {
			for _, oldest = range q.Outbox.All() {
				return true
			}
			return false
		})
		if err != nil {
			return err
		}
		err = perform(ctx, oldest)
		if err != nil {
			return err
		}
		_, err = service.Submit(ctx, Acknowledge, oldest.JobID)
		if err != nil {
			return err
		}
	}
}
