// Package lockapi is the HTTP API of locks: the routes, and the backend that
// calls them. Each POST is one ordered command.
package lockapi

import (
	"fmt"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
)

const (
	infoPath    = "/v1/locks"
	acquirePath = infoPath + "/acquire"
	renewPath   = infoPath + "/renew"
	releasePath = infoPath + "/release"
)

// An acquire or renewal that does not hold the lock is an error, so that a script which
// checks only the status cannot mistake it for a grant.
const (
	codeBusy    httpapi.Code = "lock_busy"
	codeWaiting httpapi.Code = "lock_waiting"
	codeGone    httpapi.Code = "lease_gone"
	codeFull    httpapi.Code = "locks_full"
)

// leaseRequest is the body of every POST. The name is not in the path, which proxies normalize.
type leaseRequest struct {
	Name  string       `json:"name"`
	ID    string       `json:"id,omitempty"`
	Owner string       `json:"owner,omitempty"`
	TTL   jsonDuration `json:"ttl,omitempty"`
	Wait  jsonDuration `json:"wait,omitempty"`
}

// leaseResponse is a grant. It is empty for a release.
type leaseResponse struct {
	ID    string `json:"id,omitempty"`
	Token uint64 `json:"token,omitempty"`
}

// jsonDuration is a non-negative duration, encoded as a string with its unit.
type jsonDuration time.Duration

func (d jsonDuration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *jsonDuration) UnmarshalJSON(b []byte) error {
	if len(b) > 2 && b[0] == '"' {
		parsed, err := time.ParseDuration(string(b[1 : len(b)-1]))
		if err == nil && parsed >= 0 {
			*d = jsonDuration(parsed)
			return nil
		}
	}
	return fmt.Errorf(`%.40s is not a duration such as "10s" or "500ms"`, b)
}
