// Package asynclog decouples a zap logger from its destination, so that a full
// pipe or a stalled disk never blocks the code that logs.
package asynclog

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	// MaxLines is how many lines may wait for the destination. Later ones are dropped.
	MaxLines = 4096
	// FlushTimeout is how long Flush waits for the destination.
	FlushTimeout = time.Second
)

// Queue holds the lines that a wrapped logger has yet to write. A goroutine runs
// only while it holds some, so a Queue needs no shutdown besides a last Flush.
type Queue struct {
	root    zapcore.Core
	dropped atomic.Uint64

	mu    sync.Mutex
	lines []line
	// drained is closed when the writing goroutine exits. It is nil while none runs.
	drained chan struct{}
	// unreported counts the lines dropped since the last warning about them.
	unreported int
}

type line struct {
	core   zapcore.Core
	entry  zapcore.Entry
	fields []zapcore.Field
}

// Wrap returns a logger that writes to the same destination as logger, in the
// same order, and never blocks. If logger is derived from one that Wrap returned,
// it is returned unchanged with its existing Queue.
func Wrap(logger *zap.Logger) (*zap.Logger, *Queue) {
	if wrapped, ok := logger.Core().(*core); ok {
		return logger, wrapped.queue
	}
	queue := &Queue{root: logger.Core()}
	return logger.WithOptions(zap.WrapCore(func(inner zapcore.Core) zapcore.Core { return &core{inner, queue} })), queue
}

// Dropped returns how many lines were lost, to a full queue or to a failed write.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }

// Flush waits until the queue is empty, or for FlushTimeout, and reports whether it is empty.
func (q *Queue) Flush() bool {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained == nil {
		return true
	}
	select {
	case <-drained:
		return true
	case <-time.After(FlushTimeout):
		return false
	}
}

func (q *Queue) push(next line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) >= MaxLines {
		q.dropped.Add(1)
		q.unreported++
		return
	}
	q.lines = append(q.lines, next)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.writeLoop()
	}
}

// pop returns the next line to write. If there is none, it ends the writing goroutine's turn.
func (q *Queue) pop() (next line, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.lines) > 0:
		next = q.lines[0]
		q.lines[0] = line{}
		q.lines = q.lines[1:]
		return next, true
	case q.unreported > 0:
		entry := zapcore.Entry{Level: zap.WarnLevel, Time: time.Now(), Message: "dropped log lines because the log's destination was blocked"}
		next = line{q.root, entry, []zapcore.Field{zap.Int("count", q.unreported)}}
		q.unreported = 0
		return next, true
	}
	q.lines = nil
	close(q.drained)
	q.drained = nil
	return line{}, false
}

func (q *Queue) writeLoop() {
	for next, ok := q.pop(); ok; next, ok = q.pop() {
		// Check, and not Write alone, applies the levels of a tee and the rate of a sampler.
		if checked := next.core.Check(next.entry, nil); checked != nil {
			checked.ErrorOutput = zapcore.AddSync(writeErrorCounter{q})
			checked.Write(next.fields...)
		}
	}
}

// writeErrorCounter receives zap's one report for each line that could not be written.
type writeErrorCounter struct{ queue *Queue }

func (c writeErrorCounter) Write(report []byte) (int, error) {
	c.queue.dropped.Add(1)
	return len(report), nil
}

// core queues entries for inner.
type core struct {
	inner zapcore.Core
	queue *Queue
}

func (c *core) Enabled(level zapcore.Level) bool { return c.inner.Enabled(level) }

func (c *core) With(fields []zapcore.Field) zapcore.Core { return &core{c.inner.With(fields), c.queue} }

func (c *core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c *core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.queue.push(line{c.inner, entry, captureFields(fields)})
	return nil
}

// Sync does nothing, since it would block. Use Queue.Flush.
func (*core) Sync() error { return nil }

// captureFields copies fields, and evaluates those that refer to the caller's
// memory, which may change before the line is written. Errors are taken to be immutable.
func captureFields(fields []zapcore.Field) []zapcore.Field {
	captured := make([]zapcore.Field, 0, len(fields))
	for _, field := range fields {
		switch field.Type {
		case zapcore.BinaryType, zapcore.ByteStringType:
			field.Interface = bytes.Clone(field.Interface.([]byte))
			captured = append(captured, field)
		case zapcore.StringerType, zapcore.ArrayMarshalerType, zapcore.ObjectMarshalerType, zapcore.InlineMarshalerType:
			encoder := zapcore.NewMapObjectEncoder()
			field.AddTo(encoder)
			for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
				captured = append(captured, zap.Any(key, encoder.Fields[key]))
			}
		case zapcore.ReflectType:
			encoded, err := json.Marshal(field.Interface)
			if err != nil {
				captured = append(captured, zap.NamedError(field.Key+"Error", err))
			} else {
				captured = append(captured, zap.Reflect(field.Key, json.RawMessage(encoded)))
			}
		default:
			captured = append(captured, field)
		}
	}
	return captured
}
