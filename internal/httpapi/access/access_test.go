package access

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/testutil"
)

const (
	readToken   = "tomcast-read-0123456789abcdef"
	writeToken  = "tomcast-write-0123456789abcdef"
	adminToken  = "0123456789abcdef"
	pageOrigin  = "https://app.example"
	otherOrigin = "https://second.example"
)

type fixture struct {
	*testing.T
	guard       *Guard
	routes      http.Handler
	servedCount int
}

func newFixture(t *testing.T, tokens ...string) *fixture {
	f := &fixture{T: t, guard: NewGuard(tokens, []string{pageOrigin, otherOrigin})}
	count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.servedCount++ })
	mux := http.NewServeMux()
	mux.Handle("/data", count)
	mux.Handle("/admin", f.guard.RequireAdmin(count))
	mux.HandleFunc("/stream", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	f.routes = f.guard.Protect(mux)
	return f
}

func (f *fixture) sendRequest(request string, headers ...string) *http.Response {
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, "http://localhost"+path, nil)
	r.RemoteAddr = "127.0.0.1:1"
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	recorder := httptest.NewRecorder()
	f.routes.ServeHTTP(recorder, r)
	return recorder.Result()
}

// assertStatus also asserts that a refused request did not reach its route.
func (f *fixture) assertStatus(expected int, request string, headers ...string) *http.Response {
	f.Helper()
	countBefore := f.servedCount
	response := f.sendRequest(request, headers...)
	if response.StatusCode != expected || expected >= 400 && f.servedCount != countBefore {
		f.Errorf("%s with %q: status %d after %d calls of the route, expected %d", request, headers, response.StatusCode, f.servedCount-countBefore, expected)
	}
	return response
}

func (f *fixture) startSession() (cookieHeader string) {
	cookies := f.assertStatus(200, "POST "+SessionPath, "Origin", pageOrigin, "Authorization", "Bearer "+readToken).Cookies()
	if len(cookies) != 1 || !cookies[0].HttpOnly || !cookies[0].Secure || strings.Contains(cookies[0].Value, adminToken) {
		f.Fatalf("the cookies are %v, expected one that is HttpOnly, Secure and without the token", cookies)
	}
	return cookies[0].Name + "=" + cookies[0].Value
}

func TestGuard_EnforcesScopes(t *testing.T) {
	f := newFixture(t, readToken, writeToken, adminToken)
	requests := []string{"GET /data", "POST /data", "DELETE /data", "GET /admin", "POST /admin"}
	for token, expected := range map[string][]int{
		readToken:      {200, 403, 403, 403, 403},
		writeToken:     {200, 200, 403, 403, 403},
		adminToken:     {200, 200, 200, 200, 200},
		"":             {401, 401, 401, 401, 401},
		readToken[:20]: {401, 401, 401, 401, 401},
	} {
		for i, request := range requests {
			f.assertStatus(expected[i], request, "Authorization", "Bearer "+token)
		}
	}
	f.guard.SetTokens([]string{readToken})
	f.assertStatus(401, "GET /data", "Authorization", "Bearer "+strings.TrimPrefix(readToken, httpapi.ScopeRead.TokenPrefix()))
	f.guard.SetTokens(nil)
	f.assertStatus(401, "GET /data")
}

func TestGuard_PageCanOnlyReadFromAllowedOrigin(t *testing.T) {
	for _, f := range []*fixture{newFixture(t), newFixture(t, readToken)} {
		authorization := []string{"Authorization", "Bearer " + readToken}
		fromPage := append([]string{"Origin", pageOrigin}, authorization...)
		header := f.assertStatus(200, "GET /data", fromPage...).Header
		testutil.AssertEqual(t, "the allowed origin", header.Get("Access-Control-Allow-Origin"), pageOrigin)
		f.assertStatus(204, "OPTIONS /data", "Origin", pageOrigin)
		f.assertStatus(403, "POST /data", fromPage...)
		f.assertStatus(403, "GET /admin", fromPage...)
		f.assertStatus(200, "GET /data", append(authorization, "Sec-Fetch-Site", "same-origin", "Referer", pageOrigin+"/page")...)
		for _, headers := range [][]string{
			{"Origin", pageOrigin + ":8443"}, {"Origin", "null"}, {"Origin", ""},
			{"Sec-Fetch-Site", "same-origin"}, {"Sec-Fetch-Site", "cross-site", "Referer", pageOrigin + "/page"},
		} {
			header := f.assertStatus(403, "GET /data", append(headers, authorization...)...).Header
			testutil.AssertEqual(t, "the allowed origin", header.Get("Access-Control-Allow-Origin"), "")
		}
	}
	newFixture(t).assertStatus(403, "GET /data", "Origin", pageOrigin, "X-Forwarded-For", "192.0.2.1")
	for _, request := range []string{"GET /data", "POST /data", "POST " + SessionPath} {
		newFixture(t, writeToken).assertStatus(403, request, "Origin", pageOrigin, "Authorization", "Bearer "+writeToken)
	}
}

func TestSession_CookieIsBoundToOriginTokenAndLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cookie := newFixture(t, readToken).startSession()
		f := newFixture(t, adminToken, readToken) // another node
		f.assertStatus(200, "GET /data", "Origin", pageOrigin, "Cookie", cookie)
		f.assertStatus(403, "POST /data", "Origin", pageOrigin, "Cookie", cookie)
		f.assertStatus(401, "POST "+SessionPath, "Origin", pageOrigin, "Cookie", cookie)
		f.assertStatus(401, "GET /data", "Origin", otherOrigin, "Cookie", cookie)
		f.assertStatus(401, "GET /data", "Cookie", cookie)
		f.assertStatus(401, "GET /data", "Origin", pageOrigin, "Cookie", strings.Replace(cookie, "=", "=9", 1))
		f.assertStatus(400, "POST "+SessionPath, "Authorization", "Bearer "+readToken)
		newFixture(t, adminToken).assertStatus(401, "GET /data", "Origin", pageOrigin, "Cookie", cookie)

		deleted := f.assertStatus(200, "DELETE "+SessionPath, "Origin", pageOrigin, "Cookie", cookie).Cookies()
		if len(deleted) != 1 || deleted[0].MaxAge >= 0 || !strings.HasPrefix(cookie, deleted[0].Name+"=") {
			t.Errorf("the cookies are %v, expected the deletion of %s", deleted, cookie)
		}
		time.Sleep(sessionLifetime)
		f.assertStatus(401, "GET /data", "Origin", pageOrigin, "Cookie", cookie)
	})
}

func TestSetTokens_EndsOnlyStreamsOfRevokedTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, readToken, writeToken)
		ended := make(chan struct{}, 3)
		for _, headers := range [][]string{
			{"Authorization", "Bearer " + readToken}, {"Origin", pageOrigin, "Cookie", f.startSession()}, {"Authorization", "Bearer " + writeToken},
		} {
			go func() {
				f.sendRequest("GET /stream", headers...)
				ended <- struct{}{}
			}()
		}
		for _, step := range []struct {
			tokens   []string
			expected int
		}{{[]string{adminToken, writeToken, readToken, readToken}, 0}, {[]string{writeToken}, 2}, {[]string{adminToken}, 3}} {
			synctest.Wait()
			f.guard.SetTokens(step.tokens)
			synctest.Wait()
			testutil.AssertEqual(t, "the number of ended streams", len(ended), step.expected)
		}
	})
}

func TestParseOrigin_NormalizesOrRejects(t *testing.T) {
	for text, expected := range map[string]string{
		"HTTPS://App.Example:443/": pageOrigin, "http://localhost:3000": "http://localhost:3000", "http://[::1]:80": "http://[::1]",
		"*": "", "null": "", "app.example": "", "https://*.example": "", pageOrigin + "/page": "", pageOrigin + "?a": "",
		"https://user@app.example": "", "file://host": "", "https://bücher.example": "",
	} {
		actual, err := ParseOrigin(text)
		if actual != expected || (err == nil) != (expected != "") {
			t.Errorf("%q gives %q (%v), expected %q", text, actual, err, expected)
		}
	}
}
