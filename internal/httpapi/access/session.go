package access

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/handler"
)

// SessionPath is where a page trades a read token for a cookie, since EventSource cannot set headers.
//
// The cookie holds its expiry time and a MAC of that and the page's origin, keyed by the
// token. So any node with the token accepts it, and revoking the token revokes it.
const SessionPath = "/v1/session"

const (
	sessionLifetime = 24 * time.Hour
	cookiePrefix    = "tomcast_"
)

type sessionResponse struct {
	// ExpiresIn is the cookie's remaining lifetime in seconds.
	ExpiresIn int `json:"expires_in"`
}

func (c credential) computeMAC(text string) []byte {
	mac := hmac.New(sha256.New, c.digest[:])
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// getCookieName differs between tokens and origins, because a browser shares cookies among the ports of a host.
func (c credential) getCookieName(origin string) string {
	return fmt.Sprintf("%s%x", cookiePrefix, c.computeMAC("name " + origin)[:4])
}

func (c credential) getCookieValue(origin string, expiry int64) string {
	return fmt.Sprintf("%d.%x", expiry, c.computeMAC(fmt.Sprintf("session %d %s", expiry, origin)))
}

// setCookie gives no Path. The default is the directory of SessionPath, under whatever prefix a proxy adds.
func setCookie(w http.ResponseWriter, name, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, MaxAge: maxAge,
		HttpOnly: true, Secure: true, SameSite: http.SameSiteNoneMode, Partitioned: true,
	})
}

func (g *Guard) newSessionHandler(origin string) http.Handler {
	return handler.Accept(handler.Inputs{}, handler.JSON(func(w http.ResponseWriter, r *http.Request) (sessionResponse, error) {
		w.Header().Set("Cache-Control", "no-store")
		switch r.Method {
		case http.MethodPost:
			return sessionResponse{int(sessionLifetime.Seconds())}, g.startSession(w, r, origin)
		case http.MethodDelete:
			g.endSession(w, r, origin)
			return sessionResponse{}, nil
		}
		w.Header().Set("Allow", "POST, DELETE")
		return sessionResponse{}, httpapi.Errorf(http.StatusMethodNotAllowed, httpapi.MethodNotAllowed, "the method is %s: %q takes POST or DELETE", r.Method, SessionPath)
	}))
}

func (g *Guard) startSession(w http.ResponseWriter, r *http.Request, origin string) error {
	if !g.requiresToken {
		return handler.CheckLocalRequest(r) // the page needs no cookie
	}
	presented, _, err := g.authenticateReadToken(w, r)
	if err != nil {
		return err
	}
	expiry := time.Now().Add(sessionLifetime).Unix()
	setCookie(w, presented.getCookieName(origin), presented.getCookieValue(origin, expiry), int(sessionLifetime.Seconds()))
	return nil
}

func (g *Guard) endSession(w http.ResponseWriter, r *http.Request, origin string) {
	for accepted := range g.credentials.Keys() {
		name := accepted.getCookieName(origin)
		if len(r.CookiesNamed(name)) > 0 {
			setCookie(w, name, "", -1)
		}
	}
}

// verifyCookie returns a context that ends when the cookie's token is revoked.
func (g *Guard) verifyCookie(w http.ResponseWriter, r *http.Request, origin string) (validity context.Context, _ error) {
	cookies := map[string]string{}
	for _, cookie := range r.Cookies() {
		cookies[cookie.Name] = cookie.Value
	}
	for accepted := range g.credentials.Keys() {
		if accepted.scope != httpapi.ScopeRead || !accepted.isValidCookie(origin, cookies[accepted.getCookieName(origin)]) {
			continue
		}
		if validity, found := g.credentials.Lookup(accepted); found {
			return validity, nil
		}
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	return nil, httpapi.Errorf(http.StatusUnauthorized, httpapi.Unauthorized,
		"the session cookie is missing, expired or revoked: POST a read token to %s, and send both requests with credentials", SessionPath)
}

func (c credential) isValidCookie(origin, value string) bool {
	expiryText, _, _ := strings.Cut(value, ".")
	expiry, err := strconv.ParseInt(expiryText, 10, 64)
	return err == nil && time.Now().Unix() < expiry && hmac.Equal([]byte(value), []byte(c.getCookieValue(origin, expiry)))
}
