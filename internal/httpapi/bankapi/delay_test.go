package bankapi

import (
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

func TestExplainDelay_NamesWhomTheCallWaitsFor(t *testing.T) {
	ready := serverStatus{status: &tomcast.Status{ID: 1, Ready: true}}
	unacked := serverStatus{status: &tomcast.Status{ID: 1, Ready: true, Head: "4.1 waits: no ack from P2 yet"}}
	minority := serverStatus{status: &tomcast.Status{ID: 1, Waiting: &tomcast.Waiting{Code: "no_majority", For: []clock.ProcessID{2, 3}}}}
	frozen := serverStatus{address: "frozen:1", timedOut: true}
	dead := serverStatus{address: "dead:1"}
	for name, test := range map[string]struct {
		servers  []serverStatus
		scope    DelayScope
		expected string
	}{
		"one dead":             {[]serverStatus{dead, ready}, AnyDelay, ""},
		"one frozen":           {[]serverStatus{frozen, ready}, AnyDelay, "Waiting for frozen:1, which does not answer. Another site will be tried."},
		"one frozen, followed": {[]serverStatus{frozen, ready}, OutagesOnly, ""},
		"missing ack":          {[]serverStatus{unacked}, AnyDelay, "Waiting for acks at site 1: update 4.1 waits: no ack from P2 yet."},
		"minority":             {[]serverStatus{dead, minority}, OutagesOnly, "Waiting for site 2 and site 3: site 1 reports no majority."},
		"none answers":         {[]serverStatus{dead, frozen}, AnyDelay, "Waiting for a site to answer at dead:1 or frozen:1."},
	} {
		testutil.AssertEqual(t, name, explainDelay(test.servers, test.scope), test.expected)
	}
}
