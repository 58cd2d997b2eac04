package driver

import (
	"errors"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// generationShift places the generation above the engine's read round numbers,
// which start again after a rebuild.
const generationShift = 48

// wakeups is what a step does after releasing the lock, since most are system calls.
type wakeups struct {
	links                    []Link
	writer, applier, changed bool
}

// Step passes events to the engine through report, which may be nil, and then
// dispatches the effects.
func (d *Driver) Step(report func(*engine.Engine)) {
	var linkSpace [membership.MaxVoters]Link
	wake := wakeups{links: linkSpace[:0]}

	d.mu.Lock()
	if d.Err() == nil && !d.rebuilding {
		d.engine.SetTime(d.host.Now())
		if report != nil {
			report(d.engine)
		}
		wake = d.runEngine(wake)
	}
	d.mu.Unlock()

	for _, link := range wake.links {
		link.Flush()
	}
	if wake.applier {
		d.host.Wake(WorkerApplier)
		d.Grown.Fire()
	}
	if wake.writer {
		d.host.Wake(WorkerWriter)
	}
	if wake.changed {
		d.Changed.Fire()
	}
}

func (d *Driver) runEngine(wake wakeups) wakeups {
	d.batcher.propose(d.engine)
	for {
		effects := d.engine.Flush()
		if d.cfg.Trace != nil {
			d.cfg.Trace(d.engine, effects)
		}
		wake.links = d.queueFrames(effects.Sends, wake.links)
		wake.writer = d.writer.enqueue(effects.Writes) || wake.writer
		if effects.Halt != nil {
			d.publishVerification()
			d.onHalt(effects.Halt)
			wake.writer = true
			wake.changed = true
			effects.Reset()
			return wake
		}
		wake.applier = d.queueDeliveries(effects.Deliveries) || wake.applier
		wake.changed = wake.changed || len(effects.Events) > 0
		d.dispatchRareEffects(effects)
		effects.Reset()
		if !d.batcher.propose(d.engine) {
			break
		}
	}
	if d.engine.Verification() != d.verification {
		d.publishVerification()
		wake.applier = true // it may hold results back
	}
	if ready := d.engine.Ready(); ready != d.ready.Load() {
		d.ready.Store(ready)
		wake.changed = true
	}
	return wake
}

func (d *Driver) onHalt(err error) {
	if errors.Is(err, engine.ErrRebuild) {
		d.beginRebuild()
		return
	}
	d.Stop(explainHalt(err))
}

func (d *Driver) publishVerification() {
	d.verification = d.engine.Verification()
	d.disputed.Store(d.verification.Disputed)
	d.Store().SetVerification(d.verification)
}

// queueFrames queues each frame on its links, and adds those to queued.
func (d *Driver) queueFrames(sends []engine.Send, queued []Link) []Link {
	for _, send := range sends {
		for _, id := range send.To {
			peer := d.links[id]
			if peer == nil {
				continue
			}
			peer.link.QueueFrame(send.Frame, &d.codec)
			// Searching a long list would take quadratic time, and a second Flush is cheap.
			if !slices.Contains(queued[max(0, len(queued)-membership.MaxVoters):], peer.link) {
				queued = append(queued, peer.link)
			}
		}
	}
	return queued
}

func (d *Driver) queueDeliveries(deliveries []engine.Delivery) bool {
	if len(deliveries) == 0 {
		return false
	}
	store := d.Store()
	for i := range deliveries {
		switch delivery := &deliveries[i]; delivery.Type {
		case engine.DeliverEntry:
			store.CacheDelivery(delivery.Delivered)
		case engine.DeliverReadRound:
			delivery.ReadRound |= d.generation << generationShift
		}
	}
	d.applier.queue.add(deliveries...)
	return true
}

func (d *Driver) dispatchRareEffects(effects *engine.Effects) {
	for _, request := range effects.Fetches {
		if peer := d.links[request.From]; peer != nil {
			d.serveFetch(peer, request.Fetch)
		}
	}
	for _, id := range effects.CloseLinks {
		if peer := d.links[id]; peer != nil {
			peer.link.Close()
		}
	}
	for _, event := range effects.Events {
		d.host.OnEvent(event)
	}
	// Most deadlines pass unused, so a timer that fires too early is left to fire.
	if effects.Deadline != 0 && (d.timerAt == 0 || effects.Deadline < d.timerAt) {
		d.timerAt = effects.Deadline
		d.host.SetTimer(effects.Deadline)
	}
}

// OnTimer is the call that [Host.SetTimer] asks for.
func (d *Driver) OnTimer() { d.Step(func(*engine.Engine) { d.timerAt = 0 }) }

// Tick must be called ten times in each failure timeout. hasActivity reports whether
// a link has received any bytes since the last call.
func (d *Driver) Tick(hasActivity func(Link) bool) {
	d.Step(func(e *engine.Engine) {
		for id, peer := range d.links {
			if hasActivity(peer.link) {
				e.RecordActivity(id)
			}
		}
		if d.Corruption() != nil {
			e.ReportCorruption()
		}
		e.Tick()
	})
	if d.writer.hasWork() {
		d.host.Wake(WorkerWriter)
	}
	d.snapshotter.onTick()
	d.Changed.Fire()
}
