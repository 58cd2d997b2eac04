package jobqueue

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/replica/replicatest"
)

func requireError(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("the error is %v, expected %v", err, expected)
	}
}

func TestClaim_HidesJobUntilVisibilityTimeout(t *testing.T) {
	replicatest.Run(t, Open, func(t *testing.T, c *replicatest.Cluster[*Service]) {
		ctx := c.Context()
		_, err := c.Replica(1).Submit(ctx, Enqueue, Job{Payload: "resize"})
		requireError(t, err, nil)
		first, err := WaitAndClaim(ctx, c.Replica(2), time.Hour)
		requireError(t, err, nil)

		c.Advance(time.Hour - time.Second)
		_, err = c.Replica(3).Submit(ctx, Claim, time.Hour)
		requireError(t, err, ErrEmpty)

		second, err := WaitAndClaim(ctx, c.Replica(3), time.Hour)
		requireError(t, err, nil)
		if second.Job.Payload != "resize" || second.ID.Attempt != 2 || c.Now().Before(first.Deadline) {
			t.Fatalf("at %v, %+v followed %+v", c.Now(), second, first)
		}
		_, err = c.Replica(2).Submit(ctx, Complete, Completion{Lease: first.ID})
		requireError(t, err, ErrLeaseExpired)
		_, err = c.Replica(3).Submit(ctx, Complete, Completion{Lease: second.ID})
		requireError(t, err, nil)
	})
}

func TestRetry_FailsJobAfterMaxAttempts(t *testing.T) {
	replicatest.Run(t, Open, func(t *testing.T, c *replicatest.Cluster[*Service]) {
		ctx := c.Context()
		service := c.Replica(1)
		id, err := service.Submit(ctx, Enqueue, Job{})
		requireError(t, err, nil)
		for range MaxAttempts {
			lease, err := WaitAndClaim(ctx, service, time.Hour)
			requireError(t, err, nil)
			_, err = service.Submit(ctx, Retry, Failure{Lease: lease.ID, Delay: 100 * time.Millisecond})
			requireError(t, err, nil)
		}
		errMailServer := errors.New("the mail server is down")
		for range 2 { // an outcome whose side effect failed stays in the outbox
			err = RunOutbox(ctx, service, func(_ context.Context, outcome Outcome) error {
				if outcome != (Outcome{JobID: id, HasFailed: true}) {
					t.Errorf("the outcome is %+v, expected the failure of job %d", outcome, id)
				}
				return errMailServer
			})
			requireError(t, err, errMailServer)
		}
	})
}

func TestCommands_RefuseInvalidArguments(t *testing.T) {
	replicatest.Run(t, Open, func(t *testing.T, c *replicatest.Cluster[*Service]) {
		oversized := strings.Repeat("x", MaxTextSize+1)
		_, err := c.Replica(1).Submit(c.Context(), Enqueue, Job{Payload: oversized})
		requireError(t, err, ErrInvalid)
		_, err = c.Replica(1).Submit(c.Context(), Complete, Completion{Output: oversized})
		requireError(t, err, ErrInvalid)
		_, err = c.Replica(1).Submit(c.Context(), Claim, 0)
		requireError(t, err, ErrInvalid)
	})
}
