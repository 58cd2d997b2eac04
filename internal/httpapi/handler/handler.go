// Package handler has what the server side of every route shares: authentication,
// request validation, limits, and the mapping of a node's errors to responses.
package handler

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// WriteTimeout is how long a client may leave a response unread.
const WriteTimeout = time.Minute

// Func is a handler whose error becomes the response. It must return nil once it has written anything.
type Func func(http.ResponseWriter, *http.Request) error

func (f Func) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := f(w, r)
	if err != nil {
		WriteError(w, err)
	}
}

// JSON returns a handler that responds with the result or the error of handle.
func JSON[T any](handle func(http.ResponseWriter, *http.Request) (T, error)) Func {
	return func(w http.ResponseWriter, r *http.Request) error {
		result, err := handle(w, r)
		if err == nil {
			WriteJSON(w, result)
		}
		return err
	}
}

var jsonContentType = []string{"application/json"}

// WriteJSON writes a successful response.
func WriteJSON[T any](w http.ResponseWriter, value T) {
	w.Header()["Content-Type"] = jsonContentType
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has disconnected
}

// WriteError writes the response for a failed request.
func WriteError(w http.ResponseWriter, err error) {
	apiError := ToAPIError(err)
	w.Header()["Content-Type"] = jsonContentType
	w.WriteHeader(apiError.Status)
	_ = json.NewEncoder(w).Encode(httpapi.ErrorResponse{Error: apiError})
}

// SetStreamHeaders sets the headers of a long response, and asks a proxy not to buffer it.
func SetStreamHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
}

// ExtendWriteDeadline gives a long response another [WriteTimeout].
func ExtendWriteDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(WriteTimeout)) // a wrapped writer may not support it
}

// WithJSONErrors adds a fallback route to mux, so that 404 and 405 are JSON like every other error.
func WithJSONErrors(mux *http.ServeMux) http.Handler {
	mux.Handle("/", Func(func(w http.ResponseWriter, r *http.Request) error {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			_, pattern := mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
			if pattern != "/" {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			return httpapi.Errorf(http.StatusNotFound, httpapi.NotFound, "there is no route %q", r.URL.Path)
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return httpapi.Errorf(http.StatusMethodNotAllowed, httpapi.MethodNotAllowed,
			"the method is %s: %q takes %s", r.Method, r.URL.Path, strings.Join(allowed, " or "))
	}))
	return mux
}
