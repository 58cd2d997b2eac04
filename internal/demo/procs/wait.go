package procs

import (
	"context"
	"time"
)

// WaitUntil polls condition until it returns true or an error.
func WaitUntil(ctx context.Context, condition func() (bool, error)) error {
	for {
		ok, err := condition()
		if ok || err != nil {
			return err
		}
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
