package live

import (
	"bufio"
	"encoding/json/v2"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/testutil"
)

const siteArg = "live-site"

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != siteArg {
		m.Run()
	} else if ServeSite() != nil {
		os.Exit(1)
	}
}

type testSession struct {
	testutil.Checker
	*Session
}

// startSession checks at the end of the test that the session has left no files.
func startSession(t *testing.T) testSession {
	temporaryDirectory := t.TempDir()
	t.Setenv("TMPDIR", temporaryDirectory)
	session, err := Start(t.Context(), Options{SiteArgs: []string{siteArg}, RaceDelay: 20 * time.Millisecond})
	testutil.RequireNoError(t, err)
	t.Cleanup(func() {
		testutil.AssertNoError(t, session.Close())
		leftovers, _ := os.ReadDir(temporaryDirectory)
		testutil.AssertEqual(t, "files left", len(leftovers), 0)
	})
	return testSession{testutil.Checker{TB: t}, session}
}

func (s testSession) waitForSite(id clock.ProcessID, description string, condition func(*Site) bool) (site Site) {
	s.Helper()
	s.WaitUntil(description, func() bool {
		state, _ := s.GetState()
		site = state.Sites[id-1]
		return condition(&site)
	})
	return site
}

func (s testSession) waitForBalance(id clock.ProcessID, account string, expected bank.Money) {
	s.Helper()
	s.waitForSite(id, account+" has "+expected.Dollars(), func(site *Site) bool { return site.getBalance(account) == expected })
}

// deposit returns once the site shows the deposit, which on a loaded machine may be after commandTimeout.
func (s testSession) deposit(id clock.ProcessID, account string, amount, expected bank.Money) {
	s.Helper()
	_, err := s.Submit(s.Context(), id, bank.Deposit(account, amount))
	if err != nil {
		s.RequireErrorIs(err, ErrOutcomeUnknown)
	}
	s.waitForBalance(id, account, expected)
}

func TestSession_RacesKeepOtherAccounts(t *testing.T) {
	s := startSession(t)
	s.deposit(3, "bob", 5*bank.Dollar, 1005*bank.Dollar)

	s.RequireNoError(s.RunRace(true))
	state, _ := s.GetState()
	s.AssertEqual("verdict with held acks", state.Race.Verdict, VerdictAgree)
	s.AssertContains(state.Race.Steps, "holds its ack", "condition 3", "All three agree")
	s.AssertContains(state.Race.Acks, "condition 1", "condition 2", "held, then condition 3")

	s.RequireNoError(s.RunRace(false))
	state, _ = s.GetState()
	s.AssertEqual("verdict without ordering", state.Race.Verdict, VerdictDisagree)
	s.AssertContains(state.Race.Steps, "$1,111.00 in San Francisco against $1,110.00 in New York")
	s.AssertErrorIs(s.SetFault(1, FaultKill), ErrUnavailable)

	s.RequireNoError(s.EnableOrdering())
	state, _ = s.GetState()
	s.AssertEqual("a race is described after the next request", state.Race != nil, false)
	for _, site := range state.Sites {
		s.AssertEqual("bob's balance", site.getBalance("bob"), 1005*bank.Dollar)
		s.AssertEqual("alice's balance", site.getBalance("alice"), state.Sites[0].getBalance("alice"))
	}
}

func TestSession_ReportsAndRestartsSiteThatExitsByItself(t *testing.T) {
	s := startSession(t)
	process, err := os.FindProcess(s.cluster.group.PID(2))
	s.RequireNoError(err)
	s.RequireNoError(process.Kill())
	site := s.waitForSite(2, "the site is down", func(site *Site) bool { return site.Down })
	s.AssertContains(site.Error, "exited")
	_, err = s.Submit(t.Context(), 2, bank.Deposit("bob", bank.Dollar))
	s.AssertErrorIs(err, ErrUnavailable)

	s.deposit(1, "bob", bank.Dollar, 1001*bank.Dollar)
	s.RequireNoError(s.SetFault(2, FaultNone))
	s.waitForBalance(2, "bob", 1001*bank.Dollar)
}

func TestSession_WipedMajorityWaitsUntilReset(t *testing.T) {
	s := startSession(t)
	for _, fault := range []Fault{FaultWipe, FaultNone} {
		s.RequireNoError(s.SetFault(1, fault))
		s.RequireNoError(s.SetFault(2, fault))
	}
	s.waitForSite(1, "the empty site says that it waits", func(site *Site) bool { return site.Waiting != "" && !site.Unresponsive })
	s.RequireNoError(s.Reset())
	s.deposit(1, "bob", bank.Dollar, 1001*bank.Dollar)
}

func TestHandler_RejectsOtherPagesAndBadInput(t *testing.T) {
	s := startSession(t)
	server := httptest.NewServer(NewHandler(s.Session))
	defer server.Close()
	const kill = `{"site":1,"fault":"kill"}`
	for name, test := range map[string]struct {
		request, body, header string
		status                int
		message               string
	}{
		"other origin":   {"POST /api/faults", kill, "Origin=http://other.test", 403, "own page"},
		"opaque origin":  {"POST /api/faults", kill, "Origin=null", 403, "own page"},
		"other host":     {"POST /api/faults", kill, "Host=other.test", 403, "own page"},
		"no-cors stream": {"GET /api/events", "", "Sec-Fetch-Site=cross-site", 403, "own page"},
		"GET control":    {"GET /api/reset", "", "", 404, ""},
		"site":           {"POST /api/faults", `{"site":4,"fault":"kill"}`, "", 400, "expected 1 to 3"},
		"fault":          {"POST /api/faults", `{"site":1,"fault":"melt"}`, "", 400, "expected one of"},
		"amount":         {"POST /api/commands", `{"site":1,"command":{"op":"deposit","account":"bob","amount":"1.000"}}`, "", 400, "thousands"},
		"probe":          {"POST /api/commands", `{"site":1,"command":{"op":"probe"}}`, "", 400, "not an operation"},
		"large body":     {"POST /api/reset", strings.Repeat(" ", maxRequestBytes) + "{}", "", 400, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			method, path, _ := strings.Cut(test.request, " ")
			request, err := http.NewRequest(method, server.URL+path, strings.NewReader(test.body))
			testutil.RequireNoError(t, err)
			header, value, hasHeader := strings.Cut(test.header, "=")
			if header == "Host" {
				request.Host = value
			} else if hasHeader {
				request.Header.Set(header, value)
			}
			response, err := server.Client().Do(request)
			testutil.RequireNoError(t, err)
			defer response.Body.Close()
			if response.StatusCode != test.status {
				t.Fatalf("the status is %d, expected %d", response.StatusCode, test.status)
			}
			body, _ := io.ReadAll(response.Body)
			testutil.AssertContains(t, string(body), test.message)
		})
	}

	response, err := server.Client().Get(server.URL + "/api/events")
	s.RequireNoError(err)
	defer response.Body.Close()
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	s.RequireNoError(err)
	var state State
	s.RequireNoError(json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &state))
	s.AssertEqual("sites", len(state.Sites), siteCount)
	s.AssertEqual("a site has a fault", slices.ContainsFunc(state.Sites, func(site Site) bool { return site.Fault != FaultNone }), false)
}

func TestLedger_StaysWithinLimits(t *testing.T) {
	l := newLedger(nil)
	var result bank.Result
	for i := range maxAccounts + 1 {
		l.Apply(probeCommand)
		result = l.Apply(bank.Open(strings.Repeat("a", i+1), 0))
	}
	contents := l.copyContents()
	testutil.AssertEqual(t, "the last result", result.Refused, bank.TooManyAccounts)
	testutil.AssertEqual(t, "accounts", len(contents.Accounts), maxAccounts)
	testutil.AssertEqual(t, "recent deliveries", len(contents.Recent), maxRecentDeliveries)
	testutil.AssertEqual(t, "the last number", contents.Recent[maxRecentDeliveries-1].Number, maxAccounts+1)
}
