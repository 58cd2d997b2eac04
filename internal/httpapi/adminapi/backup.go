package adminapi

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

var errHeadRequest = errors.New("a response to HEAD has no body")

func (s routes) streamBackup(w http.ResponseWriter, r *http.Request) error {
	query := handler.ParseQuery(r)
	withFooter := query.Bool("end")
	if query.Err != nil {
		return query.Err
	}
	body := &backupWriter{w: w, headersOnly: r.Method == http.MethodHead}
	index, err := s.node.Backup(body)
	switch {
	case err != nil && !body.started:
		return err
	case body.headersOnly:
		return nil
	case err != nil:
		panic(http.ErrAbortHandler) // closes the connection, so that the response is visibly incomplete
	case withFooter:
		_, _ = body.Write(httpapi.AppendBackupFooter(nil, body.size, index)) // it fails only if the client has disconnected
	}
	w.Header().Set(httpapi.IndexTrailer, strconv.FormatUint(index, 10))
	return nil
}

// backupWriter lets a response take any time, provided that the client keeps reading.
type backupWriter struct {
	w           http.ResponseWriter
	headersOnly bool
	started     bool
	size        int64
}

func (b *backupWriter) Write(p []byte) (int, error) {
	if !b.started {
		b.started = true
		handler.SetStreamHeaders(b.w, "application/octet-stream")
		b.w.Header().Set("Trailer", httpapi.IndexTrailer)
	}
	if b.headersOnly {
		return 0, errHeadRequest
	}
	handler.ExtendWriteDeadline(b.w)
	count, err := b.w.Write(p)
	b.size += int64(count)
	return count, err
}
