package tomcast

import (
	"fmt"
	"runtime/debug"
	"slices"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/internal/protocol/engine"
)

func (n *Node) logEvent(event engine.Event) {
	logger, cause := n.cfg.Logger, zap.String("cause", string(event.Cause))
	switch event.Kind {
	case engine.EventViewEstablished:
		n.metrics.viewChanges.WithLabelValues(string(event.Cause)).Inc()
		logger.Info("view established", zap.String("members", fmt.Sprint(event.Members)), cause)
	case engine.EventViewEnded:
		level := zap.DebugLevel
		if slices.Contains([]engine.Cause{engine.CauseLink, engine.CauseSilence, engine.CauseSlow, engine.CauseFault}, event.Cause) {
			level = zap.WarnLevel
		}
		logger.Log(level, "view ended", zap.String("by", fmt.Sprintf("node %d", event.Peer)), cause)
	case engine.EventStateConfirmed:
		logger.Info(describeEvent(event))
	default:
		logger.Warn(describeEvent(event), zap.String("event", string(event.Kind)))
	}
}

// describePanic logs a callback's panic, and returns it as the node's error.
func (n *Node) describePanic(index uint64, cause any) error {
	n.cfg.Logger.Error("a callback panicked", zap.Uint64("index", index), zap.ByteString("stack", debug.Stack()))
	err, ok := cause.(error)
	if !ok {
		err = fmt.Errorf("panic: %v", cause)
	}
	return fmt.Errorf("%w at index %d: %w", ErrApplication, index, err)
}

// waitLogTicks is how long a node is not ready before it logs why.
const waitLogTicks = 4 * engine.TimeoutTicks

// waitLogger logs why a node is not ready, once for each reason.
type waitLogger struct {
	notReadyTicks int
	lastLogged    string
}

func (l *waitLogger) tick(n *Node) {
	if n.Ready() {
		*l = waitLogger{}
		return
	}
	l.notReadyTicks++
	if l.notReadyTicks%waitLogTicks != 0 {
		return
	}
	// The text of the reason holds errors that differ at each dial.
	if waiting := n.Status().Waiting; waiting != nil && fmt.Sprint(waiting.Code, waiting.For) != l.lastLogged {
		l.lastLogged = fmt.Sprint(waiting.Code, waiting.For)
		n.cfg.Logger.Warn("not in a working view", zap.Stringer("why", waiting))
	}
}
