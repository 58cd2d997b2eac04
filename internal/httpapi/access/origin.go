package access

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// ParseOrigin returns an origin as a browser writes it in the Origin header.
func ParseOrigin(text string) (string, error) {
	u, err := url.Parse(text)
	isWeb := err == nil && defaultPorts[u.Scheme] != "" && u.Hostname() != ""
	if !isWeb || !strings.EqualFold(strings.TrimSuffix(text, "/"), u.Scheme+"://"+u.Host) {
		return "", fmt.Errorf("%q is not an origin: expected a scheme, a host and at most a port, such as https://app.example", text)
	}
	if strings.ContainsFunc(u.Host, func(r rune) bool { return r == '*' || r > unicode.MaxASCII }) {
		return "", fmt.Errorf("%q would match no page: name each origin in full, and an international name in its xn-- form", text)
	}
	return formatOrigin(u), nil
}

func formatOrigin(u *url.URL) string {
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
}

// getAllowedOrigin returns the origin of the web page that made a request, or "" if a program made it.
func (g *Guard) getAllowedOrigin(r *http.Request) (string, error) {
	if !handler.IsBrowserRequest(r) {
		return "", nil
	}
	origin := r.Header.Get("Origin")
	// A GET has no Origin if one proxy serves both the page and the API.
	if origin == "" && r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		page, err := url.Parse(r.Referer())
		if err == nil && page.Host != "" {
			origin = formatOrigin(page)
		}
	}
	if !slices.Contains(g.origins, origin) {
		return "", newForbiddenError("web pages may read from this node only if --allow-origin names their origin, and this request's is %q", origin)
	}
	return origin, nil
}

// servePage handles a request from a page of an allowed origin.
func (g *Guard) servePage(w http.ResponseWriter, r *http.Request, origin string, next http.Handler) error {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	header.Set("Access-Control-Expose-Headers", httpapi.GroupHeader)
	switch {
	case r.Method == http.MethodOptions:
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE") // the request itself gets the more useful error
		header.Set("Access-Control-Allow-Headers", "Authorization, Last-Event-ID, Cache-Control")
		header.Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
		return nil
	case r.URL.Path == SessionPath:
		g.newSessionHandler(origin).ServeHTTP(w, r)
		return nil
	case getMethodScope(r.Method) != httpapi.ScopeRead:
		return newForbiddenError("the method is %s: a web page can only read", r.Method)
	}
	validity, err := g.authorizePage(w, r, origin)
	if err == nil {
		serveUntilRevoked(validity, w, r, next)
	}
	return err
}

func (g *Guard) authorizePage(w http.ResponseWriter, r *http.Request, origin string) (validity context.Context, err error) {
	switch {
	case !g.requiresToken:
		return context.Background(), handler.CheckLocalRequest(r)
	case r.Header["Authorization"] == nil:
		return g.verifyCookie(w, r, origin)
	}
	_, validity, err = g.authenticateReadToken(w, r)
	return validity, err
}

// authenticateReadToken refuses a wider token, which every visitor of the page could copy and use elsewhere.
func (g *Guard) authenticateReadToken(w http.ResponseWriter, r *http.Request) (_ credential, validity context.Context, _ error) {
	presented, validity, err := g.authenticate(w, r)
	if err == nil && presented.scope != httpapi.ScopeRead {
		err = newForbiddenError("the token has the scope %v, which must not be in a web page: use a read token", presented.scope)
	}
	return presented, validity, err
}
