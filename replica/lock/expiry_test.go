package lock

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
)

func TestExpiryQueue_DoesNotScanLiveLeases(t *testing.T) {
	const leaseCount = 100_000
	s, expiries := newLeases(leaseCount)
	timers := slices.Clone(expiries.timers)
	clear(expiries.timers[1:]) // a scan would now dereference nil
	_, expired := expiries.collectExpired(time.Second - 1)
	testutil.AssertEqual(t, "an expiry before the deadline", expired, false)
	deadline, _ := expiries.getNextDeadline()
	testutil.AssertEqual(t, "the next deadline", deadline, time.Second)
	expiries.timers = timers

	c, _ := expiries.collectExpired(time.Second + 2)
	testutil.AssertEqual(t, "the expired renewals", c.Renewals, []uint64{1, 2, 3})
	_, expired = expiries.collectExpired(time.Second + 2)
	testutil.AssertEqual(t, "a repeated expiry before the retry interval", expired, false)
	c, _ = expiries.collectExpired(time.Hour)
	testutil.AssertEqual(t, "the number of renewals in one command", len(c.Renewals), maxExpiriesPerCommand)
	s.applyCommand(&c)
	testutil.AssertEqual(t, "the number of held locks", len(s.queues), leaseCount-maxExpiriesPerCommand)
}

func TestExpiryQueue_RebuildKeepsRunningTimers(t *testing.T) {
	s, expiries := newLeases(1)
	s.applyCommand(&Command{Op: OpAcquire, Name: "new", ID: "id", TTL: time.Second})
	expiries.rebuildTimers(time.Second/2, s)
	c, _ := expiries.collectExpired(time.Second)
	testutil.AssertEqual(t, "the expired renewals", c.Renewals, []uint64{1})
}

// A test cannot step one node's wall clock. This shows instead that every time in the
// package comes from the monotonic clock in clock.go.
func TestPackage_ReadsTimeOnlyInClockFile(t *testing.T) {
	names, err := filepath.Glob("*.go")
	testutil.RequireNoError(t, err)
	var clockReads []string
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		testutil.RequireNoError(t, err)
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if ok && fmt.Sprint(selector.X) == "time" && slices.Contains([]string{"Now", "Since", "Until"}, selector.Sel.Name) {
				clockReads = append(clockReads, name+":"+selector.Sel.Name)
			}
		}
	}
	testutil.AssertEqual(t, "the clock reads", clockReads, "[clock.go:Now clock.go:Since]")
}
