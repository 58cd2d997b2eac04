package handler

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// Inputs lists what a route reads from a request. The zero value is a route that reads nothing.
type Inputs struct {
	// Parameters are the names allowed in the query. Only "topic" and one that ends in "[]" may be repeated.
	Parameters []string
	Body       bool
	// IdempotencyKey means that the route calls [SendOnce].
	IdempotencyKey bool
}

// unsupportedHeaders change what a request means, and no route implements them.
var unsupportedHeaders = []string{
	"If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since", "If-Range", "If",
	"Range", "Content-Range", "X-Http-Method-Override",
}

// Accept rejects a request that asks for anything beyond inputs, so that no part
// of a request is silently ignored. Every route must be wrapped in it.
func Accept(inputs Inputs, next http.Handler) http.Handler {
	return Func(func(w http.ResponseWriter, r *http.Request) error {
		err := inputs.validateQuery(r.URL.RawQuery)
		if err == nil {
			err = inputs.validateHeaders(r)
		}
		if err == nil {
			err = inputs.validateBody(w, r)
		}
		if err == nil {
			next.ServeHTTP(w, r)
		}
		return err
	})
}

func (in Inputs) validateQuery(rawQuery string) error {
	if rawQuery == "" {
		return nil
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return httpapi.BadRequestf("the query is malformed: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case len(in.Parameters) == 0:
			return httpapi.BadRequestf("unknown parameter %q: this route takes none", name)
		case !slices.Contains(in.Parameters, name):
			return httpapi.BadRequestf("unknown parameter %q: this route takes %s", name, strings.Join(in.Parameters, ", "))
		case len(query[name]) > 1 && name != "topic" && !strings.HasSuffix(name, "[]"):
			return httpapi.BadRequestf("parameter %q is given %d times: expected it once", name, len(query[name]))
		}
	}
	return nil
}

func (in Inputs) validateHeaders(r *http.Request) error {
	name := findHeader(r, unsupportedHeaders)
	// A read is idempotent anyway, so it honours any key.
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if name == "" && !in.IdempotencyKey && !isRead {
		name = findHeader(r, []string{httpapi.KeyHeader, httpapi.SinceHeader, httpapi.TTLHeader})
	}
	if name != "" {
		return httpapi.BadRequestf("this route does not support the header %s", name)
	}
	return nil
}

func (in Inputs) validateBody(w http.ResponseWriter, r *http.Request) error {
	for _, encoding := range r.Header["Content-Encoding"] {
		if encoding != "" && !strings.EqualFold(encoding, "identity") {
			w.Header().Set("Accept-Encoding", "identity")
			return httpapi.Errorf(http.StatusUnsupportedMediaType, httpapi.UnsupportedEncoding,
				"Content-Encoding is %q: send the body uncompressed", encoding)
		}
	}
	if !in.Body && hasBody(r) {
		return httpapi.BadRequestf("this route takes no body")
	}
	return nil
}

// hasBody may consume a byte of the body.
func hasBody(r *http.Request) bool {
	if r.ContentLength >= 0 {
		return r.ContentLength > 0
	}
	count, _ := io.CopyN(io.Discard, r.Body, 1)
	return count > 0
}

// findHeader returns the first of the canonical names that r has, or "".
func findHeader(r *http.Request, names []string) string {
	for _, name := range names {
		if r.Header[name] != nil {
			return name
		}
	}
	return ""
}

// Query parses typed parameters, and records the first invalid one in Err.
type Query struct {
	url.Values
	Err error
}

// ParseQuery returns the parameters of a request that [Accept] has validated.
func ParseQuery(r *http.Request) *Query { return &Query{Values: r.URL.Query()} }

// Uint returns a decimal parameter, or defaultValue if it is absent.
func (q *Query) Uint(name string, defaultValue uint64) uint64 {
	if !q.Has(name) {
		return defaultValue
	}
	value, err := strconv.ParseUint(q.Get(name), 10, 64)
	q.recordError(err, name, "a non-negative integer")
	return value
}

// Bool returns a boolean parameter, or false if it is absent.
func (q *Query) Bool(name string) bool {
	if !q.Has(name) {
		return false
	}
	value, err := strconv.ParseBool(q.Get(name))
	q.recordError(err, name, "true or false")
	return value
}

// Time returns a parameter in RFC 3339 format, or the zero time if it is absent.
func (q *Query) Time(name string) time.Time {
	if !q.Has(name) {
		return time.Time{}
	}
	value, err := time.Parse(time.RFC3339, q.Get(name))
	q.recordError(err, name, "a time such as 2027-01-31T09:00:00Z, with any + written as %2B")
	return value
}

// Topics returns the distinct values of the parameter "topic".
func (q *Query) Topics(maxCount int) []string {
	topics, err := httpapi.NormalizeTopics(q.Values["topic"], maxCount)
	if err != nil && q.Err == nil {
		q.Err = httpapi.BadRequestf("%v", err)
	}
	return topics
}

func (q *Query) recordError(err error, name, expected string) {
	if err != nil && q.Err == nil {
		q.Err = httpapi.BadRequestf("parameter %s is %q: expected %s", name, q.Get(name), expected)
	}
}
