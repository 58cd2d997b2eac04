package demo

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/order"
)

// faultyApps make the demo fail. cmd/tomcast tests it with working sites.
var faultyApps = map[string]procs.App{
	"never-orders": func(ctx context.Context, cfg tomcast.Config, _ string) (io.Closer, error) {
		return openUnordered(ctx, cfg)
	},
	"panics": func(context.Context, tomcast.Config, string) (io.Closer, error) { panic("injected panic") },
}

func TestMain(m *testing.M) {
	if app := faultyApps[os.Args[len(os.Args)-1]]; app == nil {
		m.Run()
	} else if procs.Serve(app) != nil {
		os.Exit(1)
	}
}

func TestRun_FailsIfOrderedSitesDisagree(t *testing.T) {
	report, err := Run(t.Context(), Ordered, []string{"never-orders"}, io.Discard)
	if !errors.Is(err, ErrDisagree) || len(report.Replicas) != 3 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestRun_ReportsStderrOfCrashedSite(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	_, err := Run(t.Context(), Chaos, []string{"panics"}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "process 1") || !strings.Contains(err.Error(), "injected panic") {
		t.Errorf("got %v", err)
	}
	if remaining, _ := os.ReadDir(os.Getenv("TMPDIR")); len(remaining) > 0 {
		t.Errorf("left behind: %v", remaining)
	}
}

func TestVerifyStates_DetectsLostOrDuplicateTransfer(t *testing.T) {
	clients := &transferLoad{confirmedCount: 2, balances: []bank.Money{90, 110}}
	correct := SiteState{Applied: 2, Balances: []bank.Money{90, 110}}
	if err := clients.verifyStates([]SiteState{correct, correct}); err != nil {
		t.Error(err)
	}
	for name, states := range map[string][]SiteState{
		"one too many":  {{Applied: 3, Balances: correct.Balances}},
		"wrong balance": {{Applied: 2, Balances: []bank.Money{80, 120}}},
		"one site off":  {correct, {Applied: 2, Balances: correct.Balances, Checksum: 1}},
	} {
		if err := clients.verifyStates(states); !errors.Is(err, ErrDisagree) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestExplainAck_DistinguishesHeldFromReleased(t *testing.T) {
	for expected, conditions := range map[string][]order.Condition{
		"held":                   {order.Withheld, order.Withheld},
		"held, then condition 3": {order.Withheld, order.EarlierDelivered},
	} {
		if actual := ExplainAck(conditions); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}
