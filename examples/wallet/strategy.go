//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/fence"
)

// In dollars.
const (
	openingBalance   = 100
	withdrawalAmount = 40
)

var errNoFunds = errors.New("the balance is below the withdrawal amount")

var strategies = []struct {
	name      string
	withdraw  func(context.Context, *withdrawal) error
	wipeNodes bool
}{
	{name: "Lease alone", withdraw: withdrawWithUnrenewedLease},
	{name: "Lease with a renewal goroutine", withdraw: withdrawWithRenewedLease},
	{name: "Token checked at the write only", withdraw: withdrawWithTokenAtWrite},
	{name: "Token stamped at the read, compared at the write", withdraw: withdrawWithFence},
	{name: "One conditional command, no lock", withdraw: withdrawWithoutLock},
	{name: "The fourth again, while lock nodes are killed and wiped", withdraw: withdrawWithFence, wipeNodes: true},
}

const unconditionalWrite = `UPDATE wallets SET balance = $1, stamp = $3 WHERE id = $2`

// UNSAFE: any work that outlasts the lease overlaps with the next holder's.
func withdrawWithUnrenewedLease(ctx context.Context, w *withdrawal) error {
	token, release, err := acquireUnrenewed(w.servers[0], w.wallet, w.ttl)
	if err != nil {
		return err
	}
	defer release()
	return w.readAndWrite(ctx, token, unconditionalWrite)
}

// UNSAFE: a pause stops the renewals too.
func withdrawWithRenewedLease(ctx context.Context, w *withdrawal) error {
	return w.readAndWriteUnderLease(ctx, unconditionalWrite)
}

// UNSAFE: the old holder may write first, and the new one then overwrites that
// with a value computed from an earlier read.
func withdrawWithTokenAtWrite(ctx context.Context, w *withdrawal) error {
	return w.readAndWriteUnderLease(ctx, unconditionalWrite+` AND stamp <= $3`)
}

// Safe: after the new holder's read, the old holder's write is rejected.
func withdrawWithFence(ctx context.Context, w *withdrawal) error {
	balance := recordingResource{newBalanceColumn(w.db).Row(w.wallet), w.recordTokenUse}
	return fence.Update(ctx, w.locks, w.wallet, w.ttl, balance, w.debitBalance)
}

// Safe, and preferable: the rule fits in one statement.
func withdrawWithoutLock(ctx context.Context, w *withdrawal) error {
	w.doWork()
	return w.updateRow(ctx, errNoFunds, `UPDATE wallets SET balance = balance - $1 WHERE id = $2 AND balance >= $1`, withdrawalAmount, w.wallet)
}

// withdrawal is the input of a strategy.
type withdrawal struct {
	db      *sql.DB
	locks   *lock.Client
	servers []string
	// wallet is the row's key, and the lock's name.
	wallet string
	ttl    time.Duration
	// doWork represents what runs between a read and a write, such as a fraud check.
	// The process may be paused in it.
	doWork func()
	// recordTokenUse is called at the first and the last use of a token.
	recordTokenUse func(token uint64)
}

func (w *withdrawal) debitBalance(_ context.Context, balance int) (int, error) {
	if balance < withdrawalAmount {
		return 0, errNoFunds
	}
	w.doWork()
	return balance - withdrawalAmount, nil
}

// readAndWriteUnderLease does not check the lease again before it writes. That would
// shorten the race but not remove it, since the pause can follow the check.
func (w *withdrawal) readAndWriteUnderLease(ctx context.Context, statement string) error {
	lease, err := w.locks.Acquire(ctx, w.wallet, w.ttl)
	if err != nil {
		return err
	}
	defer func() { _ = lease.Release(ctx) }() // ErrLost would come after the write
	return w.readAndWrite(ctx, lease.Token(), statement)
}

// readAndWrite relies on the lock for mutual exclusion. The parameters of statement are
// the new balance, the wallet and the token.
func (w *withdrawal) readAndWrite(ctx context.Context, token uint64, statement string) error {
	w.recordTokenUse(token)
	defer w.recordTokenUse(token)
	var balance int
	err := w.db.QueryRowContext(ctx, `SELECT balance FROM wallets WHERE id = $1`, w.wallet).Scan(&balance)
	if err != nil {
		return err
	}
	balance, err = w.debitBalance(ctx, balance)
	if err != nil {
		return err
	}
	return w.updateRow(ctx, lock.ErrFenced, statement, balance, w.wallet, token)
}

// updateRow returns errNoMatch if the statement changes no row.
func (w *withdrawal) updateRow(ctx context.Context, errNoMatch error, statement string, args ...any) error {
	result, err := w.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	rowCount, err := result.RowsAffected()
	if err != nil || rowCount > 0 {
		return err
	}
	return errNoMatch
}

func newBalanceColumn(db *sql.DB) fence.Column[string, int] {
	return fence.Column[string, int]{DB: db, Table: "wallets", Key: "id", Value: "balance", Stamp: "stamp"}
}

// recordingResource exists only so that the audit can count overlaps.
type recordingResource struct {
	fence.Resource[int]
	recordTokenUse func(token uint64)
}

func (r recordingResource) Read(ctx context.Context, token uint64) (int, error) {
	r.recordTokenUse(token)
	return r.Resource.Read(ctx, token)
}

func (r recordingResource) Write(ctx context.Context, token uint64, balance int) error {
	defer r.recordTokenUse(token)
	return r.Resource.Write(ctx, token, balance)
}
