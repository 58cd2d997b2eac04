package replica

import (
	"context"
	"fmt"
	"testing"

	"github.com/tomcast/tomcast/tomcast"
)

// A restore probes its calls from inside a callback, where Wait may return ErrInCallback.
func TestIsFinalOutcome_IgnoresInterruptedWait(t *testing.T) {
	wrapUnknown := func(cause error) error { return fmt.Errorf("%w: %w", tomcast.ErrOutcomeUnknown, cause) }
	for err, expected := range map[error]bool{
		nil:                                true,
		tomcast.ErrResultUnavailable:       true,
		wrapUnknown(tomcast.ErrClosed):     true,
		wrapUnknown(context.Canceled):      false,
		wrapUnknown(tomcast.ErrInCallback): false,
	} {
		if isFinalOutcome(err) != expected {
			t.Errorf("isFinalOutcome(%v) is %t, expected %t", err, !expected, expected)
		}
	}
}
