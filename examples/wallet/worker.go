//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"time"

	_ "modernc.org/sqlite"

	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
)

type workerSettings struct {
	StrategyIndex int
	DatabasePath  string
	Servers       []string
}

type withdrawalRequest struct {
	Wallet string
	TTL    time.Duration
}

type outcome string

const (
	// outcomePending is not final: the worker is between its read and its write, and
	// continues at the parent's next message.
	outcomePending  outcome = "pending"
	outcomeApproved outcome = "approved"
	outcomeNoFunds  outcome = "no funds"
	outcomeFenced   outcome = "fenced"
	outcomeFailed   outcome = "failed"
)

// report is a worker's response to a withdrawalRequest.
type report struct {
	Wallet  string
	Outcome outcome
	Error   string
	// The worker requested the lock at RequestedAt, and relied on Token from FirstUse to LastUse.
	Token                          uint64
	RequestedAt, FirstUse, LastUse time.Time
}

func openDatabase(path string) (*sql.DB, error) {
	source := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)"}
	return sql.Open("sqlite", source.String())
}

func runWorker(parent jsonPipe) error {
	var settings workerSettings
	err := parent.Decode(&settings)
	if err != nil {
		return err
	}
	db, err := openDatabase(settings.DatabasePath)
	if err != nil {
		return err
	}
	defer db.Close()
	locks, err := remote.Dial(remote.Config{Servers: settings.Servers})
	if err != nil {
		return err
	}
	defer locks.Close()
	waitForParent := func() {
		// If the parent has exited, reading the next request fails too.
		_ = parent.Encode(report{Outcome: outcomePending})
		_ = parent.Decode(new(string))
	}
	for {
		var request withdrawalRequest
		err := parent.Decode(&request)
		if err != nil {
			return err
		}
		r := report{Wallet: request.Wallet, RequestedAt: time.Now()}
		err = strategies[settings.StrategyIndex].withdraw(context.Background(), &withdrawal{
			db: db, locks: locks.Client, servers: settings.Servers, wallet: request.Wallet, ttl: request.TTL,
			recordTokenUse: r.recordTokenUse, doWork: waitForParent,
		})
		r.setOutcome(err)
		err = parent.Encode(r)
		if err != nil {
			return err
		}
	}
}

func (r *report) recordTokenUse(token uint64) {
	r.LastUse = time.Now()
	if r.Token == 0 {
		r.Token = token
		r.FirstUse = r.LastUse
	}
}

func (r *report) setOutcome(err error) {
	switch {
	case err == nil:
		r.Outcome = outcomeApproved
	case errors.Is(err, errNoFunds):
		r.Outcome = outcomeNoFunds
	case errors.Is(err, lock.ErrFenced):
		r.Outcome = outcomeFenced
	default:
		r.Outcome = outcomeFailed
		r.Error = err.Error()
	}
}

// worker is the parent's handle on a worker process.
type worker struct{ *childProcess }

// requestWithdrawal calls duringWork when the worker is between its read and its write,
// if it gets that far.
func (w worker) requestWithdrawal(request withdrawalRequest, duringWork func()) (report, error) {
	r, err := w.exchangeMessage(request)
	if err != nil || r.Outcome != outcomePending {
		return r, err
	}
	duringWork()
	return w.exchangeMessage("continue")
}

func (w worker) exchangeMessage[Message withdrawalRequest | string](message Message) (report, error) {
	var r report
	err := w.Encode(message)
	if err == nil {
		err = w.Decode(&r)
	}
	return r, err
}
