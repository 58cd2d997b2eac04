package demo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/demo/procs"
)

// transfersPerView is how many transfers must be confirmed in each view before the next fault.
const transfersPerView = 100

type fault struct {
	target                    clock.ProcessID
	injectLabel, restoreLabel string
	inject, restore           func(clock.ProcessID) error
}

func (d *demo) listFaults() []fault {
	g := d.group
	kill := func(id clock.ProcessID) error {
		g.Kill(id)
		return nil
	}
	restart := func(id clock.ProcessID) error { return g.Restart(d.ctx, id) }
	freeze := func(frozen bool) func(clock.ProcessID) error {
		return func(id clock.ProcessID) error { return g.Freeze(d.ctx, id, frozen) }
	}
	return []fault{
		{1, "kill %s", "restart it", kill, restart},
		{2, "freeze %s", "let it run", freeze(true), freeze(false)},
		{3, "kill and wipe %s", "restart it empty", g.Wipe, restart},
	}
}

const chaosRowFormat = "  %-21s%-9s%-6v%s"

func (d *demo) runChaos() error {
	d.printLine("Three sites keep a bank on disk, while clients transfer money at all of them.")
	d.printLine("A client that gets no answer tries the same transfer at another site.\n")
	d.printLine(chaosRowFormat, "Event", "Pause", "View", "Members")
	ctx, cancel := context.WithCancel(d.ctx)
	load := startTransferLoad(ctx, d.group)
	defer load.stop()
	defer cancel()

	w := &viewObserver{demo: d, load: load}
	allSites := d.group.IDs()
	if err := w.runEvent("start", allSites, allSites[0], func() error { return nil }); err != nil {
		return err
	}
	for _, f := range d.listFaults() {
		survivors := slices.DeleteFunc(slices.Clone(allSites), func(id clock.ProcessID) bool { return id == f.target })
		if err := w.runEvent(fmt.Sprintf(f.injectLabel, SiteNames[f.target]), survivors, survivors[0], func() error { return f.inject(f.target) }); err != nil {
			return err
		}
		if err := w.runEvent(f.restoreLabel, allSites, survivors[0], func() error { return f.restore(f.target) }); err != nil {
			return err
		}
	}
	load.stop()
	return d.verifyChaosResult(load)
}

// viewObserver prints the group's views, as seen by a site that the fault does not affect.
type viewObserver struct {
	*demo
	load             *transferLoad
	lastPrintedEpoch uint64
}

// runEvent calls trigger and waits until members form a view that confirms transfers. It
// prints the views installed meanwhile, and the longest delivery gap at observerSite.
func (w *viewObserver) runEvent(event string, members []clock.ProcessID, observerSite clock.ProcessID, trigger func() error) error {
	if _, err := procs.Call[Progress](w.ctx, w.group, observerSite, "TakeProgress", procs.None{}); err != nil {
		return err
	}
	if err := trigger(); err != nil {
		return err
	}
	for _, id := range members {
		if _, err := procs.Call[procs.None](w.ctx, w.group, id, "WaitMembers", members); err != nil {
			return fmt.Errorf("after %q: %w", event, err)
		}
	}
	if err := w.load.waitForTransfers(w.ctx, transfersPerView); err != nil {
		return fmt.Errorf("after %q: %w", event, err)
	}
	progress, err := procs.Call[Progress](w.ctx, w.group, observerSite, "TakeProgress", procs.None{})
	pause := fmt.Sprintf("%d ms", progress.MaxDeliveryGap.Round(time.Millisecond).Milliseconds())
	if w.lastPrintedEpoch == 0 {
		pause = ""
	}
	for i, view := range progress.Views {
		// The last view is the current one, and is printed if the event has no row yet.
		if view.Epoch > w.lastPrintedEpoch || event != "" && i == len(progress.Views)-1 {
			w.printLine(chaosRowFormat, event, pause, view.Epoch, formatSiteNames(view.Members))
			event, pause = "", ""
			w.lastPrintedEpoch = view.Epoch
		}
	}
	return err
}

func (d *demo) verifyChaosResult(l *transferLoad) error {
	states, err := callAllSites[SiteState](d, "GetState", l.confirmedCount)
	if err != nil {
		return err
	}
	d.recordBalances(states)
	d.printBalances(states)
	if err := l.verifyStates(states); err != nil {
		return err
	}
	d.printLine("All three agree. Each of %s confirmed transfers (%s retried) counted once.", formatCount(l.confirmedCount), formatCount(l.retriedCount))
	return nil
}
