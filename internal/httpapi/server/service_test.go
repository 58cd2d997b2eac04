package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/cli/credentials"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// startService serves one node, with a route that stands for an App's.
func startService(t *testing.T, settings Settings) *Service {
	settings.Node = tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "127.0.0.1:0"}, InMemory: true}
	settings.Addr = "127.0.0.1:0"
	s, err := Start(settings, zap.NewNop(), func(h *Host) (*tomcast.Node, error) {
		h.Mux.HandleFunc("/data", func(http.ResponseWriter, *http.Request) {})
		return tomcast.Open(h.Config)
	})
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { testutil.RequireNoError(t, s.Close()) })
	testutil.RequireNoError(t, s.Node.WaitReady(t.Context()))
	return s
}

func getURL(config *tls.Config, url string, headers ...string) (status int, body []byte, err error) {
	request, _ := http.NewRequest("GET", url, nil)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	request.Close = true
	response, err := (&http.Transport{TLSClientConfig: config}).RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

func assertStatus(t *testing.T, expected int, config *tls.Config, url string, headers ...string) []byte {
	t.Helper()
	status, body, err := getURL(config, url, headers...)
	if status != expected || err != nil {
		t.Errorf("%s with %.80q: got %d %.200s (%v), expected %d", url, headers, status, body, err, expected)
	}
	return body
}

func TestAuth_WithoutATokenRefusesBrowsersAndProxies(t *testing.T) {
	s := startService(t, Settings{MetricsAddr: "127.0.0.1:0"})
	for _, url := range []string{s.Addr + "/data", s.Addr + "/v1/status", s.Addr + "/healthz", s.Addr + "/metrics", s.MetricsAddr + "/metrics"} {
		url = "http://" + url
		assertStatus(t, 200, nil, url)
		assertStatus(t, 200, nil, url, "Host", "localhost:8001", "Sec-Fetch-Site", "none")
		assertStatus(t, 403, nil, url, "Origin", "http://localhost:3000")
		assertStatus(t, 403, nil, url, "Sec-Fetch-Site", "same-site")
		assertStatus(t, 403, nil, url, "Host", "rebound.example:8001")
		assertStatus(t, 403, nil, url, "X-Forwarded-For", "192.0.2.1")
		assertStatus(t, 403, nil, url, "X-Real-IP", "192.0.2.1")
	}
	assertStatus(t, 431, nil, "http://"+s.Addr+"/data", "Padding", strings.Repeat("x", 2*maxHeaderBytes))
}

func TestAuth_TokenIsRequiredExceptForProbes(t *testing.T) {
	dir := t.TempDir()
	_, err := credentials.Generate(dir)
	testutil.RequireNoError(t, err)
	secret, err := credentials.ReadSecret(filepath.Join(dir, "node/secret"))
	testutil.RequireNoError(t, err)
	authority, err := credentials.NewAuthority(secret)
	testutil.RequireNoError(t, err)
	token, err := credentials.ReadToken(filepath.Join(dir, "client/token"))
	testutil.RequireNoError(t, err)
	readToken, err := credentials.ReadToken(filepath.Join(dir, "client/read-token"))
	testutil.RequireNoError(t, err)
	tokens, err := credentials.ReadTokens(filepath.Join(dir, "node/token"))
	testutil.RequireNoError(t, err)
	s := startService(t, Settings{Credentials: Credentials{Tokens: tokens, TLS: authority.NewServerConfig()}, MetricsAddr: "127.0.0.1:0"})
	roots, err := credentials.ReadRoots(filepath.Join(dir, "client/ca.crt"))
	testutil.RequireNoError(t, err)
	config, base := &tls.Config{RootCAs: roots}, "https://"+s.Addr
	for _, path := range []string{"/data", "/v1/status", "/v1/backup", "/metrics", "/debug/pprof/heap?gc=1", "/debug/pprof/"} {
		assertStatus(t, 200, config, base+path, "Authorization", "Bearer "+token)
		assertStatus(t, 401, config, base+path, "Authorization", "Bearer "+token[1:])
		assertStatus(t, 401, config, base+path)
	}
	for path, expected := range map[string]int{"/data": 200, "/v1/status": 200, "/metrics": 200, "/v1/backup": 403, "/debug/pprof/heap": 403, "/debug/pprof/profile": 403} {
		assertStatus(t, expected, config, base+path, "Authorization", "Bearer "+readToken)
	}
	assertStatus(t, 404, nil, "http://"+s.MetricsAddr+"/debug/pprof/heap")
	assertStatus(t, 200, &tls.Config{RootCAs: roots, ServerName: "added-later.example"}, base+"/readyz")
	assertStatus(t, 400, nil, "http://"+s.Addr+"/healthz")
	assertStatus(t, 200, nil, "http://"+s.MetricsAddr+"/readyz")
	assertStatus(t, 404, nil, "http://"+s.MetricsAddr+"/data")
	assertStatus(t, 404, nil, "http://"+s.MetricsAddr+"/v1/status")
}

func TestEndpoint_ClosesConnectionsBeyondItsLimit(t *testing.T) {
	s := startService(t, Settings{})
	s.api.connectionCount.Add(s.api.maxConnections - 1)
	last, err := net.Dial("tcp", s.Addr)
	testutil.RequireNoError(t, err)
	defer last.Close()
	status, _, err := getURL(nil, "http://"+s.Addr+"/healthz")
	if err == nil {
		t.Errorf("the connection beyond the limit got status %d", status)
	}
}

func TestGetConnectionLimits_ReservesDescriptorsForTheNode(t *testing.T) {
	for openFileLimit, expected := range map[int64]string{64: "[28 4]", 1024: "[448 64]", 6000: "[4464 512]", 1 << 20: "[16384 512]"} {
		api, metrics := getConnectionLimits(openFileLimit)
		testutil.AssertEqual(t, "the API and metrics limits", []int64{api, metrics}, expected)
	}
}

func readProjectFile(t *testing.T, path string) string {
	text, err := os.ReadFile("../../../" + path)
	testutil.RequireNoError(t, err)
	return string(text)
}

func TestMetrics_PassLintAndAreDocumented(t *testing.T) {
	scrape := assertStatus(t, 200, nil, "http://"+startService(t, Settings{}).Addr+"/metrics")
	problems, err := promlint.New(bytes.NewReader(scrape)).Lint()
	testutil.RequireNoError(t, err)
	if len(problems) > 0 {
		t.Error(problems)
	}
	reference := readProjectFile(t, "docs/reference.md")
	for _, name := range regexp.MustCompile(`# TYPE tomcast_(\w+)`).FindAllSubmatch(scrape, -1) {
		if !regexp.MustCompile("`" + string(name[1]) + "[`{]").MatchString(reference) {
			t.Errorf("the reference lacks %s", name[1])
		}
	}
	for _, name := range regexp.MustCompile(`tomcast_\w+`).FindAll([]byte(readProjectFile(t, "deploy/alerts.yml")), -1) {
		if !bytes.Contains(scrape, append(slices.Clone(name), '{')) {
			t.Errorf("an alert uses %s, which is not served", name)
		}
	}
}

func TestReload_ReplacesOwnCertificate(t *testing.T) {
	var serverConfigs, clientConfigs []*tls.Config
	for _, secret := range []string{"the first secret for tests", "the second secret for tests"} {
		authority, err := credentials.NewAuthority(secret)
		testutil.RequireNoError(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(authority.EncodePEM()))
		serverConfigs = append(serverConfigs, authority.NewServerConfig())
		clientConfigs = append(clientConfigs, &tls.Config{RootCAs: roots})
	}
	reload := make(chan os.Signal)
	load := func() (Credentials, error) { return Credentials{TLS: serverConfigs[1]}, nil }
	s := startService(t, Settings{Credentials: Credentials{TLS: serverConfigs[0]}, Reload: reload, LoadCredentials: load})
	assertStatus(t, 200, clientConfigs[0], "https://"+s.Addr+"/data")
	reload <- os.Interrupt
	reload <- os.Interrupt // received once the first reload has ended
	assertStatus(t, 200, clientConfigs[1], "https://"+s.Addr+"/data")
}
