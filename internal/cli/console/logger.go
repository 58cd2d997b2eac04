package console

import (
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tomcast/tomcast/internal/asynclog"
)

// NewLogger returns a logger that writes to standard error, as text on a terminal
// and as JSON elsewhere. It never blocks. Flush the queue before the process exits.
func NewLogger(levelName string) (*zap.Logger, *asynclog.Queue, error) {
	level, err := zapcore.ParseLevel(levelName)
	if err != nil {
		return nil, nil, err
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if IsTerminal(os.Stderr) {
		format.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly + ".000")
		format.EncodeLevel = zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = "  "
		encoder = zapcore.NewConsoleEncoder(format)
	}
	logger, queue := asynclog.Wrap(zap.New(zapcore.NewCore(encoder, os.Stderr, level)))
	return logger, queue, nil
}
