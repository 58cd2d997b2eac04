// Package web serves the lab's page on loopback, and passes its calls to package api.
package web

import (
	"embed"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/tomcast/tomcast/internal/lab/api"
	"github.com/tomcast/tomcast/internal/localweb"
)

//go:embed static
var static embed.FS

// maxConcurrentRequests bounds memory use, since any request may be a search.
const maxConcurrentRequests = 8

// Files returns the page's files. The live bank shares style.css, dom.js and icon.svg.
func Files() fs.FS {
	files, _ := fs.Sub(static, "static") // fails only on a malformed name
	return files
}

// Handler serves the page and its two API calls.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(Files()))
	mux.HandleFunc("GET /api/menu", serveMenu)
	mux.HandleFunc("POST /api/run", newRunHandler())
	return localweb.Protect(mux)
}

func serveMenu(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(api.EncodeMenu()) // fails only if the client has disconnected
}

// newRunHandler streams the reply to a request, one JSON message on each line. A client
// cancels a search by disconnecting.
func newRunHandler() http.HandlerFunc {
	semaphore := make(chan struct{}, maxConcurrentRequests)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case semaphore <- struct{}{}:
			defer func() { <-semaphore }()
		default:
			http.Error(w, fmt.Sprintf("The lab is busy with %d requests. Cancel a search in another tab.", maxConcurrentRequests), http.StatusServiceUnavailable)
			return
		}
		request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxRequestBytes))
		if err != nil {
			http.Error(w, "Cannot read the request: "+err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		controller := http.NewResponseController(w)
		// The server's read deadline would cancel a long search.
		_ = controller.SetReadDeadline(time.Time{})
		api.Handle(r.Context(), request, func(message []byte) {
			// These fail only if the client has disconnected, which cancels the context.
			_ = controller.SetWriteDeadline(time.Now().Add(localweb.WriteTimeout))
			_, _ = w.Write(append(message, '\n'))
			_ = controller.Flush()
		})
	}
}
