package server

import (
	"net/http"
	"net/http/pprof"

	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

const maxProfiles = 2

// mountProfiles adds the routes of `go tool pprof` and `go tool trace`.
func mountProfiles(mux *http.ServeMux, requireAdmin func(http.Handler) http.Handler) {
	limiter := handler.NewLimiter(maxProfiles, "profiles")
	mount := func(path string, serve http.HandlerFunc, parameters ...string) {
		mux.Handle("GET /debug/pprof/"+path, requireAdmin(handler.Accept(handler.Inputs{Parameters: parameters}, limiter.Limit(serve))))
	}
	mount("", pprof.Index, "seconds", "debug", "gc")
	mount("profile", pprof.Profile, "seconds")
	mount("trace", pprof.Trace, "seconds")
}
