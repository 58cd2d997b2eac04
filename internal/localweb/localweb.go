// Package localweb serves a page on loopback, to that page alone.
package localweb

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// WriteTimeout is how long a client may leave a response unread. A stream extends it at each write.
const WriteTimeout = 30 * time.Second

// Listen opens a port on 127.0.0.1. Port 0 picks a free one.
func Listen(port uint16) (net.Listener, error) {
	return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
}

// Serve serves handler until the context ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: WriteTimeout, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Protect rejects DNS rebinding (a Host other than loopback) and requests from other pages, except
// following a link. It also forbids framing, and scripts from elsewhere.
func Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, host) || isFromOtherPage(r) {
			http.Error(w, "This server answers only its own page, at 127.0.0.1 or localhost.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		if strings.HasSuffix(r.URL.Path, ".js") {
			w.Header().Set("Content-Type", "text/javascript; charset=utf-8") // Windows registries often say text/plain
		}
		next.ServeHTTP(w, r)
	})
}

func isFromOtherPage(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin != "" {
		return origin != "http://"+r.Host
	}
	// A GET in no-cors mode has no Origin, and could hold a stream open.
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}
