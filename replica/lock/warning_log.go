package lock

import (
	"sync"
	"time"

	"go.uber.org/zap"
)

// In each warningInterval, the first warningBurst warnings are logged individually, and
// the others as one count.
const (
	warningBurst    = 10
	warningInterval = 10 * time.Second
)

// warningLog rate-limits one kind of warning. Its callers hold the mutex of a table or a
// lease, so it writes from its own goroutine, which runs only while warnings arrive.
type warningLog struct {
	logger           *zap.Logger // nil discards
	message, summary string
	entries          chan []zap.Field
	closed           chan struct{}

	mu sync.Mutex
	// warningCount covers the current interval.
	warningCount, omittedCount int
	writerDone                 chan struct{} // nil while no writer runs
	isClosed                   bool
}

func newWarningLog(logger *zap.Logger, message, summary string) *warningLog {
	return &warningLog{
		logger: logger, message: message, summary: summary,
		entries: make(chan []zap.Field, warningBurst), closed: make(chan struct{}),
	}
}

// addWarning never blocks on the logger. It takes ownership of fields.
func (w *warningLog) addWarning(fields ...zap.Field) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.logger == nil || w.isClosed {
		return
	}
	w.warningCount++
	if w.warningCount <= warningBurst && len(w.entries) < cap(w.entries) {
		w.entries <- fields
	} else {
		w.omittedCount++
	}
	if w.writerDone == nil {
		w.writerDone = make(chan struct{})
		go w.runWriter(w.writerDone)
	}
}

func (w *warningLog) runWriter(done chan<- struct{}) {
	defer close(done)
	ticker := time.NewTicker(warningInterval)
	defer ticker.Stop()
	for {
		select {
		case fields := <-w.entries:
			w.logger.Warn(w.message, fields...)
			continue
		case <-ticker.C:
		case <-w.closed:
		}
		for len(w.entries) > 0 {
			w.logger.Warn(w.message, <-w.entries...)
		}
		omittedCount, idle := w.endInterval()
		if omittedCount > 0 {
			w.logger.Warn(w.summary, zap.Int("count", omittedCount))
		}
		if idle {
			return
		}
	}
}

// endInterval resets the counts. If the interval had no warning, the writer must exit.
func (w *warningLog) endInterval() (omittedCount int, idle bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	omittedCount = w.omittedCount
	idle = w.warningCount == 0
	w.omittedCount = 0
	w.warningCount = 0
	if idle {
		w.writerDone = nil
	}
	return omittedCount, idle
}

// close writes the pending warnings, and waits up to closeTimeout for the logger.
func (w *warningLog) close() {
	w.mu.Lock()
	if !w.isClosed {
		w.isClosed = true
		close(w.closed)
	}
	writerDone := w.writerDone
	w.mu.Unlock()
	if writerDone == nil {
		return
	}
	select {
	case <-writerDone:
	case <-time.After(closeTimeout):
	}
}
