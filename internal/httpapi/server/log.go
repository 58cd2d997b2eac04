package server

import (
	"strings"

	"go.uber.org/zap"
)

// httpLog receives the error log of an http.Server.
type httpLog struct{ *zap.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), zap.ErrorLevel
	if strings.Contains(text, "TLS handshake error") {
		level = zap.DebugLevel // the client gets this error too, and any client could fill the log with it
	}
	l.Log(level, text)
	return len(line), nil
}
