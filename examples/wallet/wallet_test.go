//go:build unix

package main

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica/lock"
)

func TestMain(m *testing.M) {
	runChildRole()
	os.Exit(m.Run())
}

func TestStrategies_OnlyUnsafeOnesLoseMoneyOnPause(t *testing.T) {
	cluster, err := startCluster(t.TempDir())
	testutil.RequireNoError(t, err)
	defer cluster.killNodes()
	unsafe := audit{outcomes: map[outcome]int{outcomeApproved: 3, outcomeNoFunds: 1}, overlaps: 1, lostUpdates: 1, overdrafts: 1}
	fenced := audit{outcomes: map[outcome]int{outcomeApproved: 2, outcomeFenced: 1, outcomeNoFunds: 1}, overlaps: 1}
	lockless := audit{outcomes: map[outcome]int{outcomeApproved: 2, outcomeNoFunds: 1}}

	var subtests sync.WaitGroup
	defer subtests.Wait()
	for i, expected := range []audit{unsafe, unsafe, unsafe, fenced, lockless, fenced} {
		if strategies[i].wipeNodes {
			subtests.Wait()
		}
		subtests.Go(func() {
			t.Run(strategies[i].name, func(t *testing.T) {
				actual, reports := runForcedPause(t, cluster, i)
				if !reflect.DeepEqual(actual, expected) {
					t.Errorf("the audit is %+v, expected %+v; reports: %+v", actual, expected, reports)
				}
			})
		})
	}
}

// runForcedPause freezes one worker after its read. A second gets the lock when that
// lease expires, and reads too. The first resumes and writes, then the second, which goes
// on to empty the wallet. Each step waits for the previous one, so none depends on timing.
func runForcedPause(t *testing.T, cluster *lockCluster, strategyIndex int) (audit, []report) {
	trial, err := newTrial(cluster, strategyIndex)
	testutil.RequireNoError(t, err)
	defer trial.db.Close()
	first, err := trial.startWorker()
	testutil.RequireNoError(t, err)
	defer first.kill()
	second, err := trial.startWorker()
	testutil.RequireNoError(t, err)
	defer second.kill()
	const longTTL = 30 * time.Second

	firstFrozen := make(chan struct{})
	secondHasRead := make(chan struct{})
	firstResult := make(chan error, 1)
	go func() {
		_, err := trial.runWithdrawal(first, 3*time.Second, func() {
			first.freeze()
			close(firstFrozen)
			<-secondHasRead
			first.resume()
		})
		firstResult <- err
	}()
	select {
	case <-firstFrozen:
	case err := <-firstResult:
		t.Fatal("the first worker never read the wallet:", err, trial.reports)
	}
	if strategies[strategyIndex].wipeNodes {
		for i := range nodeCount {
			testutil.RequireNoError(t, cluster.wipeNode(i))
		}
	}
	r, err := trial.runWithdrawal(second, longTTL, func() {
		close(secondHasRead)
		testutil.RequireNoError(t, <-firstResult)
	})
	for err == nil && r.Outcome == outcomeApproved {
		r, err = trial.runWithdrawal(second, longTTL, func() {})
	}
	testutil.RequireNoError(t, err)
	result, err := trial.computeAudit()
	testutil.RequireNoError(t, err)
	return result, trial.reports
}

func TestAudit_CountsTokenRegressions(t *testing.T) {
	var trial trial
	for second, token := range []uint64{5, 7, 6} {
		now := time.Unix(int64(second), 0)
		trial.reports = append(trial.reports, report{Token: token, RequestedAt: now, FirstUse: now, LastUse: now})
	}
	result, err := trial.computeAudit()
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the number of token regressions", result.tokenRegressions, 1)
}

func TestFenceColumn_OnSQLite(t *testing.T) {
	db, err := openDatabase(filepath.Join(t.TempDir(), "fence?.db"))
	testutil.RequireNoError(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE "odd ""name" (id TEXT PRIMARY KEY, balance INTEGER, stamp INTEGER); INSERT INTO "odd ""name" VALUES ('a', 100, NULL)`)
	testutil.RequireNoError(t, err)
	column := newBalanceColumn(db)
	column.Table = `odd "name`
	row := column.Row("a")
	assertRead := func(token uint64, expected int, expectedErr error) {
		t.Helper()
		value, err := row.Read(t.Context(), token)
		testutil.AssertErrorIs(t, err, expectedErr)
		testutil.AssertEqual(t, fmt.Sprint("the value read with token ", token), value, expected)
	}
	assertWrite := func(token uint64, value int, expectedErr error) {
		t.Helper()
		testutil.AssertErrorIs(t, row.Write(t.Context(), token, value), expectedErr)
	}
	const largeToken = 1 << 52
	assertRead(1, 100, nil)
	assertRead(2, 100, nil)
	assertWrite(1, 60, lock.ErrFenced)
	assertRead(1, 0, lock.ErrFenced)
	assertWrite(3, 60, lock.ErrFenced) // token 3 has not read
	assertWrite(2, 60, nil)
	assertWrite(2, 60, nil) // an unchanged value still counts as written
	assertRead(largeToken, 60, nil)
	assertWrite(2, 20, lock.ErrFenced)

	row = column.Row("missing")
	assertRead(largeToken, 0, sql.ErrNoRows)
	assertWrite(largeToken, 0, sql.ErrNoRows)
	for _, columnName := range []*string{&column.Key, &column.Value, &column.Stamp} {
		original := *columnName
		*columnName = "unknown"
		_, err := column.Row("a").Read(t.Context(), largeToken)
		if err == nil || errors.Is(err, sql.ErrNoRows) || errors.Is(err, lock.ErrFenced) {
			t.Errorf("with an unknown name for column %s the error is %v, expected an SQL error", original, err)
		}
		*columnName = original
	}
}
