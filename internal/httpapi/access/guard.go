// Package access decides which requests a node's API accepts: tokens and their
// scopes, the origins of web pages, and the cookie that stands for a read token.
package access

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"

	"github.com/tomcast/tomcast/internal/allowlist"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

// credential identifies a token by its digest, so that the time of a lookup reveals nothing about it.
type credential struct {
	digest [sha256.Size]byte
	scope  httpapi.Scope
}

func newCredential(token string) credential {
	return credential{sha256.Sum256([]byte(token)), httpapi.GetScope(token)}
}

// Guard authenticates and authorizes requests. It is safe for concurrent use.
type Guard struct {
	origins       []string
	requiresToken bool
	credentials   allowlist.List[credential]
}

// NewGuard returns a Guard that accepts tokens or, if there are none, any program
// on this machine. Web pages from origins, each from [ParseOrigin], may read.
func NewGuard(tokens, origins []string) *Guard {
	g := &Guard{origins: origins, requiresToken: len(tokens) > 0}
	g.SetTokens(tokens)
	return g
}

// RequiresToken reports whether NewGuard was given any token. It never changes.
func (g *Guard) RequiresToken() bool { return g.requiresToken }

// SetTokens replaces the tokens, and cancels the reads in progress that used any other.
func (g *Guard) SetTokens(tokens []string) {
	var credentials []credential
	for _, token := range tokens {
		credentials = append(credentials, newCredential(token))
	}
	g.credentials.Replace(credentials)
}

// Protect passes on the requests that have the scope for their method: read for
// GET and HEAD, write for POST, and admin for any other. It also serves
// [SessionPath] and the preflight requests of the allowed origins.
func (g *Guard) Protect(next http.Handler) http.Handler {
	return handler.Func(func(w http.ResponseWriter, r *http.Request) error {
		if len(g.origins) > 0 {
			w.Header().Add("Vary", "Origin")
		}
		origin, err := g.getAllowedOrigin(r)
		switch {
		case err != nil:
			return err
		case origin != "":
			return g.servePage(w, r, origin, next)
		case r.URL.Path == SessionPath:
			return httpapi.BadRequestf("%s is for web pages, and the request has no Origin header: a program sends its token with each request", SessionPath)
		}
		validity, err := g.authorize(w, r, getMethodScope(r.Method))
		if err == nil {
			serveUntilRevoked(validity, w, r, next)
		}
		return err
	})
}

// RequireAdmin raises the scope of a route that is behind [Guard.Protect]. It refuses web pages.
func (g *Guard) RequireAdmin(next http.Handler) http.Handler {
	return handler.RejectBrowserRequests(handler.Func(func(w http.ResponseWriter, r *http.Request) error {
		_, err := g.authorize(w, r, httpapi.ScopeAdmin)
		if err == nil {
			next.ServeHTTP(w, r)
		}
		return err
	}))
}

func getMethodScope(method string) httpapi.Scope {
	switch method {
	case http.MethodGet, http.MethodHead:
		return httpapi.ScopeRead
	case http.MethodPost:
		return httpapi.ScopeWrite
	}
	return httpapi.ScopeAdmin
}

// authorize checks a program's request, and returns a context that ends when its token is revoked.
func (g *Guard) authorize(w http.ResponseWriter, r *http.Request, required httpapi.Scope) (validity context.Context, err error) {
	if !g.requiresToken {
		return context.Background(), handler.CheckLocalRequest(r)
	}
	presented, validity, err := g.authenticate(w, r)
	if err == nil && presented.scope < required {
		w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="`+required.String()+`"`)
		return nil, newForbiddenError("the token has the scope %v, and %s %q needs %v", presented.scope, r.Method, r.URL.Path, required)
	}
	return validity, err
}

func (g *Guard) authenticate(w http.ResponseWriter, r *http.Request) (_ credential, validity context.Context, _ error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	presented := newCredential(token)
	validity, found := g.credentials.Lookup(presented)
	if !found || !strings.EqualFold(scheme, "Bearer") {
		return presented, nil, handler.RefuseToken(w)
	}
	return presented, validity, nil
}

// serveUntilRevoked cancels a read when validity ends, since a stream could otherwise outlive its token indefinitely.
func serveUntilRevoked(validity context.Context, w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method == http.MethodGet && validity.Done() != nil {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		stop := context.AfterFunc(validity, cancel)
		defer stop()
		r = r.WithContext(ctx)
	}
	next.ServeHTTP(w, r)
}

func newForbiddenError(format string, args ...any) error {
	return httpapi.Errorf(http.StatusForbidden, httpapi.Forbidden, format, args...)
}
