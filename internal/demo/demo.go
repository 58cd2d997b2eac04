// Package demo runs the bank at three sites, each a process of its own.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
)

// Mode chooses a demo.
type Mode string

// The demos.
const (
	// Ordered races a deposit against interest, and then many commands.
	Ordered Mode = "ordered"
	// Unordered does the same with each site applying commands as they arrive.
	Unordered Mode = "unordered"
	// Chaos kills, freezes and wipes sites under load.
	Chaos Mode = "chaos"
)

// ErrDisagree means that ordered sites ended up different, or with wrong balances.
var ErrDisagree = errors.New("the sites disagree")

// runTimeout bounds a whole run, which takes a few seconds at most on an idle machine.
const runTimeout = 2 * time.Minute

var (
	// SiteNames names the sites.
	SiteNames = map[clock.ProcessID]string{1: "San Francisco", 2: "New York", 3: "Seoul"}
	// AccountNames lists the initial accounts. [ConcurrentUpdates] change the first.
	AccountNames = []string{"alice", "bob", "carol"}
)

// InitialBalance is what every account starts with.
const InitialBalance = 1000 * bank.Dollar

// Report is each site's balance after the first race, or at the end of [Chaos].
type Report struct {
	Replicas []Replica `json:"replicas"`
}

// Replica is one site of a [Report].
type Replica struct {
	ID      clock.ProcessID `json:"id"`
	PID     int             `json:"pid"`
	Balance bank.Money      `json:"balance"`
}

// Run runs a demo and prints its narration to out. siteArgs must make this program call
// [ServeSite]. The report is filled in even if the sites disagree.
func Run(ctx context.Context, mode Mode, siteArgs []string, out io.Writer) (_ Report, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, fmt.Errorf("the demo did not finish within %v", runTimeout))
	defer cancel()
	group, err := procs.Start(ctx, procs.Options{Args: siteArgs, Mode: string(mode), Size: len(SiteNames), OnDisk: mode == Chaos})
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, group.Close()) }()
	d := &demo{ctx: ctx, mode: mode, group: group, out: out}
	if _, err := callAllSites[procs.None](d, "WaitReady", procs.None{}); err != nil {
		return Report{}, err
	}
	if mode == Chaos {
		err = d.runChaos()
		return d.report, err
	}
	err = d.runTwoUpdates()
	if err == nil {
		err = d.runMixedCommands()
	}
	return d.report, err
}

type demo struct {
	ctx    context.Context
	mode   Mode
	group  *procs.Group
	out    io.Writer
	report Report
}

func (d *demo) printLine(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

// callAllSites calls method at all sites concurrently, and returns the replies in ID order.
func callAllSites[Reply, Request any](d *demo, method string, request Request) ([]Reply, error) {
	ids := d.group.IDs()
	replies := make([]Reply, len(ids))
	errs := make(chan error, len(ids))
	for i, id := range ids {
		go func() {
			var err error
			replies[i], err = procs.Call[Reply](d.ctx, d.group, id, method, request)
			errs <- err
		}()
	}
	for range ids {
		if err := <-errs; err != nil {
			return nil, err // the others may be waiting for the one that failed
		}
	}
	return replies, nil
}

func (d *demo) recordBalances(states []SiteState) {
	for i, id := range d.group.IDs() {
		d.report.Replicas = append(d.report.Replicas, Replica{id, d.group.PID(id), states[i].Balances[0]})
	}
}

func allChecksumsEqual(states []SiteState) bool {
	return !slices.ContainsFunc(states, func(s SiteState) bool { return s.Checksum != states[0].Checksum })
}

// printBalances prints every balance at every site.
func (d *demo) printBalances(states []SiteState) {
	rows := [][]string{append([]string{"Site"}, AccountNames...)}
	for i, id := range d.group.IDs() {
		row := []string{SiteNames[id]}
		for _, balance := range states[i].Balances {
			row = append(row, balance.Dollars())
		}
		rows = append(rows, row)
	}
	d.printTable(rows)
}
