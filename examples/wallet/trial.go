//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"
)

const (
	workerCount   = 4
	leaseTTL      = 200 * time.Millisecond
	workDuration  = 20 * time.Millisecond
	stallDuration = 350 * time.Millisecond
)

// stallMode says which withdrawals outlast their lease, and how.
type stallMode struct {
	name string
	// period is the number of withdrawals for each one that stalls.
	period int
	// freezeProcess also stops the renewals. Otherwise only the work is slow.
	freezeProcess bool
}

var stallModes = []stallMode{
	{name: "all slow", period: 1},
	{name: "half paused", period: 2, freezeProcess: true},
	{name: "all paused", period: 1, freezeProcess: true},
}

// trial is the wallets and workers of one strategy in one stall mode.
type trial struct {
	db       *sql.DB
	name     string
	settings workerSettings

	mu      sync.Mutex
	wallets []string // the last is in use
	reports []report
}

func newTrial(cluster *lockCluster, strategyIndex int) (*trial, error) {
	t := &trial{name: rand.Text()}
	t.settings = workerSettings{StrategyIndex: strategyIndex, DatabasePath: filepath.Join(cluster.directory, t.name+".db"), Servers: cluster.servers}
	var err error
	t.db, err = openDatabase(t.settings.DatabasePath)
	if err != nil {
		return nil, err
	}
	_, err = t.db.Exec(`CREATE TABLE wallets (id TEXT PRIMARY KEY, balance INTEGER NOT NULL, stamp INTEGER NOT NULL DEFAULT 0)`)
	if err == nil {
		err = t.createWallet()
	}
	if err != nil {
		return nil, errors.Join(err, t.db.Close())
	}
	return t, nil
}

func (t *trial) createWallet() error {
	wallet := fmt.Sprint(t.name, "/", len(t.wallets))
	t.wallets = append(t.wallets, wallet)
	_, err := t.db.Exec(`INSERT INTO wallets (id, balance) VALUES ($1, $2)`, wallet, openingBalance)
	return err
}

func (t *trial) startWorker() (worker, error) {
	child, err := startChild(roleWorker, t.settings)
	return worker{child}, err
}

// runWithdrawal records one withdrawal, and replaces the wallet if it is empty.
func (t *trial) runWithdrawal(w worker, ttl time.Duration, duringWork func()) (report, error) {
	t.mu.Lock()
	wallet := t.wallets[len(t.wallets)-1]
	t.mu.Unlock()
	r, err := w.requestWithdrawal(withdrawalRequest{wallet, ttl}, duringWork)
	if err != nil {
		return r, fmt.Errorf("a worker has exited: %w", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reports = append(t.reports, r)
	if r.Outcome == outcomeNoFunds && wallet == t.wallets[len(t.wallets)-1] {
		err = t.createWallet()
	}
	return r, err
}

func runTrial(ctx context.Context, cluster *lockCluster, strategyIndex int, mode stallMode) (audit, error) {
	t, err := newTrial(cluster, strategyIndex)
	if err != nil {
		return audit{}, err
	}
	defer t.db.Close()
	errs := make([]error, workerCount)
	var workers sync.WaitGroup
	for i := range workerCount {
		workers.Go(func() { errs[i] = t.driveWorker(ctx, mode, i) })
	}
	workers.Wait()
	result, err := t.computeAudit()
	return result, errors.Join(append(errs, err)...)
}

// driveWorker runs withdrawals until ctx ends. Workers with different indexes stall at
// different withdrawals.
func (t *trial) driveWorker(ctx context.Context, mode stallMode, workerIndex int) error {
	w, err := t.startWorker()
	defer w.kill()
	workCount := workerIndex
	for err == nil && ctx.Err() == nil {
		_, err = t.runWithdrawal(w, leaseTTL, func() {
			workCount++
			if workCount%mode.period != 0 {
				time.Sleep(workDuration)
				return
			}
			if mode.freezeProcess {
				w.freeze()
				defer w.resume()
			}
			time.Sleep(stallDuration)
		})
	}
	return err
}
