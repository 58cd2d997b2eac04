package handler

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/tomcast/tomcast/internal/httpapi"
)

// RequireAuth passes on only the requests that may read or change data: those
// with the token or, if token is empty, those from programs on this machine.
func RequireAuth(token string, next http.Handler) http.Handler {
	return RejectBrowserRequests(Func(func(w http.ResponseWriter, r *http.Request) error {
		var err error
		if token == "" {
			err = CheckLocalRequest(r)
		} else if !hasBearerToken(r, token) {
			err = RefuseToken(w)
		}
		if err == nil {
			next.ServeHTTP(w, r)
		}
		return err
	}))
}

// RefuseToken sets the challenge header, and returns the error for a missing or wrong token.
func RefuseToken(w http.ResponseWriter) error {
	w.Header().Set("WWW-Authenticate", "Bearer")
	return httpapi.Errorf(http.StatusUnauthorized, httpapi.Unauthorized,
		`the token is missing or wrong: send it as "Authorization: Bearer TOKEN", or give tomcast --token-file`)
}

// CheckLocalRequest returns the error of a node without a token for a request from another machine.
func CheckLocalRequest(r *http.Request) error {
	if isLocalRequest(r) {
		return nil
	}
	return httpapi.Errorf(http.StatusForbidden, httpapi.Forbidden,
		"this node has no token, so it answers only its own machine, at localhost or a loopback address")
}

// IsBrowserRequest reports whether a browser made r for a web page. A URL that the
// operator types into the address bar does not count.
func IsBrowserRequest(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site != "" && site != "none" || r.Header["Origin"] != nil
}

// RejectBrowserRequests rejects the requests that [IsBrowserRequest] reports.
func RejectBrowserRequests(next http.Handler) http.Handler {
	return Func(func(w http.ResponseWriter, r *http.Request) error {
		if IsBrowserRequest(r) {
			return httpapi.Errorf(http.StatusForbidden, httpapi.Forbidden, "web pages may not use this route")
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

func hasBearerToken(r *http.Request, token string) bool {
	scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(credentials), []byte(token)) == 1
}

// proxyHeaders reveal a request that a proxy on this machine has forwarded.
var proxyHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Via"}

// isLocalRequest checks Host too, because DNS rebinding can point a page's own name at 127.0.0.1.
func isLocalRequest(r *http.Request) bool {
	return httpapi.IsLoopback(r.RemoteAddr) && httpapi.IsLoopback(r.Host) && findHeader(r, proxyHeaders) == ""
}
