package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tomcast/tomcast/internal/asynclog"
	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi/bankapi"
	"github.com/tomcast/tomcast/internal/httpapi/client"
)

// newLinePrinter returns a logger that prints only its messages, and never blocks. So a
// terminal that is paused does not stall delivery.
func newLinePrinter(out io.Writer) (*zap.Logger, *asynclog.Queue) {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	return asynclog.Wrap(zap.New(zapcore.NewCore(encoder, zapcore.AddSync(out), zapcore.InfoLevel)))
}

// callBank runs call with a client. Meanwhile it says on standard error for whom the call waits.
func callBank[T any](ctx context.Context, clientFlags *flags.Client, scope bankapi.DelayScope, call func(*client.Client) (T, error)) (result T, err error) {
	config, err := clientFlags.Config()
	if err != nil {
		return result, err
	}
	group, err := client.New(config)
	if err != nil {
		return result, err
	}
	stop := bankapi.ReportDelays(ctx, config, scope, func(reason string) { fmt.Fprintln(os.Stderr, console.Escape(reason)) })
	defer stop()
	return call(group)
}
