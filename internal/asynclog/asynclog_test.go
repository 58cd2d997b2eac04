package asynclog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// blockingWriter blocks every write until unblock is closed, and then returns err.
type blockingWriter struct {
	bytes.Buffer
	unblock chan struct{}
	err     error
}

func (w *blockingWriter) Write(b []byte) (int, error) {
	<-w.unblock
	_, _ = w.Buffer.Write(b)
	return len(b), w.err
}

func newBlockedLogger() (*zap.Logger, *Queue, *blockingWriter) {
	writer := &blockingWriter{unblock: make(chan struct{})}
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{MessageKey: "msg"})
	logger, queue := Wrap(zap.New(zapcore.NewCore(encoder, zapcore.AddSync(writer), zap.InfoLevel)))
	return logger, queue, writer
}

func TestWrap_BlockedDestinationDropsAndCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, queue, writer := newBlockedLogger()
		logger.Info("0")
		synctest.Wait() // line 0 is now being written
		for i := range MaxLines + 7 {
			logger.Info(fmt.Sprint(i + 1))
			logger.Debug("disabled")
		}
		if queue.Dropped() != 7 {
			t.Errorf("%d lines were dropped, expected 7", queue.Dropped())
		}
		start := time.Now()
		if queue.Flush() || time.Since(start) != FlushTimeout {
			t.Errorf("Flush succeeded, or took %v", time.Since(start))
		}

		close(writer.unblock)
		if !queue.Flush() {
			t.Fatal("Flush timed out")
		}
		lines := strings.Split(strings.TrimSpace(writer.String()), "\n")
		if len(lines) != MaxLines+2 || !strings.HasSuffix(lines[MaxLines+1], `"count":7}`) {
			t.Fatalf("%d lines, ending in %s", len(lines), lines[len(lines)-1])
		}
		for i, line := range lines[:MaxLines+1] {
			if line != fmt.Sprintf(`{"msg":"%d"}`, i) {
				t.Fatalf("line %d is %s", i, line)
			}
		}
	})
}

func TestWrap_CountsFailedWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, queue, writer := newBlockedLogger()
		writer.err = errors.New("broken pipe")
		close(writer.unblock)
		logger.Info("a")
		logger.Info("b")
		if !queue.Flush() || queue.Dropped() != 2 {
			t.Errorf("%d lines were dropped, expected 2", queue.Dropped())
		}
	})
}

func TestWrap_CapturesFieldsWhenLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, queue, writer := newBlockedLogger()
		text, numbers, table := []byte("old"), []int{1}, map[string]int{"k": 1}
		logger.With(zap.Int("node", 3)).Info("m", zap.ByteString("bytes", text), zap.Stringer("stringer", bytes.NewBuffer(text)),
			zap.Ints("array", numbers), zap.Any("map", table), zap.Error(errors.New("e")))
		copy(text, "new")
		numbers[0] = 2
		table["k"] = 2
		close(writer.unblock)
		queue.Flush()
		const expected = `{"msg":"m","node":3,"bytes":"old","stringer":"old","array":[1],"map":{"k":1},"error":"e"}` + "\n"
		if writer.String() != expected {
			t.Errorf("wrote %s", writer.String())
		}
	})
}

func TestWrap_KeepsLevelsOfTee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		infoCore, infoLines := observer.New(zap.InfoLevel)
		errorCore, errorLines := observer.New(zap.ErrorLevel)
		logger, queue := Wrap(zap.New(zapcore.NewTee(infoCore, errorCore)))
		logger.Info("a")
		logger.Error("b")
		if !queue.Flush() || infoLines.Len() != 2 || errorLines.Len() != 1 {
			t.Errorf("%d and %d lines, expected 2 and 1", infoLines.Len(), errorLines.Len())
		}
	})
}

func TestWrap_ReusesQueueOfWrappedLogger(t *testing.T) {
	logger, queue, _ := newBlockedLogger()
	if _, again := Wrap(logger.Named("node").With(zap.Int("node", 1))); again != queue {
		t.Error("a second queue would hide the lines that the first drops")
	}
}
