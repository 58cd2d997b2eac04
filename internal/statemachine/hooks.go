package statemachine

import (
	"fmt"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// hooks holds the application's optional methods. A missing one is nil.
type hooks struct {
	beforeApply  func(tomcast.Message)
	applyView    func(tomcast.View)
	afterRestore func()
	timer        timer
}

type (
	deadlineSource interface{ NextDeadline() time.Time }
	timerHandler   interface{ OnTimer(now time.Time) }
	timer          interface {
		deadlineSource
		timerHandler
	}
)

func findHooks(application any) (found hooks, err error) {
	if watcher, ok := application.(interface{ BeforeApply(tomcast.Message) }); ok {
		found.beforeApply = watcher.BeforeApply
	}
	if applier, ok := application.(interface{ ApplyView(tomcast.View) }); ok {
		found.applyView = applier.ApplyView
	}
	if watcher, ok := application.(interface{ AfterRestore() }); ok {
		found.afterRestore = watcher.AfterRestore
	}
	found.timer, _ = application.(timer)
	_, hasNextDeadline := application.(deadlineSource)
	_, hasOnTimer := application.(timerHandler)
	if hasNextDeadline != hasOnTimer {
		return hooks{}, fmt.Errorf("%w: %T has one of NextDeadline() time.Time and OnTimer(time.Time), and needs both or neither", tomcast.ErrConfig, application)
	}
	return found, nil
}
