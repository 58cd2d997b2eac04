//go:build unix

// Command wallet shows which ways of using a lock survive a paused holder. Worker
// processes withdraw from shared wallets in SQLite, under six strategies, while
// they are stopped with SIGSTOP for longer than their leases.
//
// Start with the strategies, in strategy.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	runChildRole()
	duration := flag.Duration("duration", 4*time.Second, "how long to run each strategy")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := compareStrategies(ctx, *duration)
	if err != nil {
		log.Fatal("wallet: ", err)
	}
}

const rowFormat = "  %-12s %9v %9v %7v %7v %9v %13v %11v\n"

func compareStrategies(ctx context.Context, duration time.Duration) error {
	directory, err := os.MkdirTemp("", "wallet")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	cluster, err := startCluster(directory)
	if err != nil {
		return err
	}
	defer cluster.killNodes()

	fmt.Printf("%d workers withdraw $%d from a $%d wallet, and move to the next when it is empty.\n", workerCount, withdrawalAmount, openingBalance)
	fmt.Printf("A lease lasts %v. A stall lasts %v, between reading and writing.\n", leaseTTL, stallDuration)
	fmt.Print("A withdrawal is fenced if its write is rejected, and fails if it never gets the lock.\n\n")
	fmt.Printf(rowFormat, "", "approved", "no funds", "fenced", "failed", "overlaps", "lost updates", "overdrafts")
	for i, strategy := range strategies {
		fmt.Printf("%d. %s\n", i+1, strategy.name)
		err := runStrategy(ctx, cluster, i, duration)
		if err != nil {
			return err
		}
	}
	return nil
}

// runStrategy runs all the stall modes concurrently, since their workers mostly sleep.
func runStrategy(parentCtx context.Context, cluster *lockCluster, strategyIndex int, duration time.Duration) error {
	ctx, cancel := context.WithTimeout(parentCtx, duration)
	defer cancel()
	audits := make([]audit, len(stallModes))
	errs := make([]error, len(stallModes))
	var trials sync.WaitGroup
	for i, mode := range stallModes {
		trials.Go(func() { audits[i], errs[i] = runTrial(ctx, cluster, strategyIndex, mode) })
	}
	var wipeCount int
	var wipeErr error
	for strategies[strategyIndex].wipeNodes && ctx.Err() == nil && wipeErr == nil {
		wipeErr = cluster.wipeNode(wipeCount % nodeCount)
		wipeCount++
		time.Sleep(stallDuration)
	}
	trials.Wait()
	if parentCtx.Err() != nil {
		return errors.New("interrupted")
	}
	err := errors.Join(append(errs, wipeErr)...)
	if err != nil {
		return err
	}
	printAudits(audits, wipeCount)
	return nil
}

func printAudits(audits []audit, wipeCount int) {
	tokenRegressions := 0
	for i, a := range audits {
		fmt.Printf(rowFormat, stallModes[i].name, a.outcomes[outcomeApproved], a.outcomes[outcomeNoFunds], a.outcomes[outcomeFenced], a.outcomes[outcomeFailed],
			a.overlaps, a.lostUpdates, a.overdrafts)
		tokenRegressions += a.tokenRegressions
	}
	if wipeCount > 0 || tokenRegressions > 0 {
		fmt.Printf("  Nodes were killed and wiped %d times, and tokens went back %d times.\n", wipeCount, tokenRegressions)
	}
}
