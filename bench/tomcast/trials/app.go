//go:build linux

package main

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/workload"
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
)

const mib = 1 << 20

// growMessage adds one MiB to the state. No other message has its length.
var growMessage = []byte("grow the state")

// app is a replicated state that also times its deliveries.
type app struct {
	state *workload.State
	// bulk only ever grows, so a snapshot is its length. It lies outside the Go
	// heap, where the collector's headroom for it would look like a copy of the state.
	bulk          []byte
	lastTimestamp clock.Timestamp
	// viewChanged is set from a view until the next delivery.
	viewChanged bool

	// The rest is read by other goroutines. Times are since start.
	start                        time.Time
	deliveredCount               atomic.Uint64
	lastDeliveryTime, longestGap atomic.Int64
	viewCount, memberCount       atomic.Int64
	restoredMiB                  atomic.Int64
	viewChangeTime               atomic.Int64
}

func newApp(state *workload.State, stateMiB int) (*app, error) {
	mapping, err := syscall.Mmap(-1, 0, max(stateMiB, 1)*mib, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	return &app{state: state, bulk: mapping[:0], start: time.Now()}, err
}

func (a *app) attach(config tomcast.Config) tomcast.Config {
	config.Deliver = a.deliver
	config.OnView = a.onView
	config.Snapshot = a.snapshot
	config.Restore = a.restore
	return config
}

func (a *app) deliver(m tomcast.Message) {
	if m.Timestamp != a.lastTimestamp { // the clock costs too much to read for each message
		now := int64(time.Since(a.start))
		gap := now - a.lastDeliveryTime.Swap(now)
		if gap > a.longestGap.Load() {
			a.longestGap.Store(gap)
		}
		if a.viewChanged {
			a.viewChangeTime.Add(gap)
			a.viewChanged = false
		}
		a.lastTimestamp = m.Timestamp
		a.deliveredCount.Store(a.state.Count)
	}
	a.state.Faults.BeforeApply()
	a.state.Add(m.Payload)
	if workload.IsLast(m.Payload) {
		final := a.state.Checksum
		final.Hash ^= uint64(crc32.ChecksumIEEE(a.bulk))
		a.state.Finish(final)
	}
	if len(m.Payload) == len(growMessage) {
		var seed [32]byte
		binary.LittleEndian.PutUint64(seed[:], a.state.Hash)
		a.bulk = a.bulk[:len(a.bulk)+mib]
		_, _ = rand.NewChaCha8(seed).Read(a.bulk[len(a.bulk)-mib:])
	}
}

// addToSample resets the longest gap. It includes a gap that has not ended yet.
func (a *app) addToSample(s *nodeproc.Sample) {
	s.Delivered = a.deliveredCount.Load()
	s.DeliveryGap = max(time.Since(a.start)-time.Duration(a.lastDeliveryTime.Load()), time.Duration(a.longestGap.Swap(0)))
	s.ViewChangeTime = time.Duration(a.viewChangeTime.Load())
	s.ViewCount = int(a.viewCount.Load())
	s.MemberCount = int(a.memberCount.Load())
	s.RestoredMiB = int(a.restoredMiB.Load())
}

func (a *app) onView(v tomcast.View) {
	a.viewChanged = true
	a.viewCount.Add(1)
	a.memberCount.Store(int64(len(v.Members)))
}

type snapshotHeader struct {
	Checksum workload.Checksum
	Bulk     int64
}

func (a *app) snapshot() (tomcast.Snapshot, error) {
	header := snapshotHeader{a.state.Checksum, int64(len(a.bulk))}
	bulk := a.bulk
	write := func(w io.Writer) error {
		err := binary.Write(w, binary.LittleEndian, header)
		for ; err == nil && len(bulk) > 0; bulk = bulk[mib:] {
			_, err = w.Write(bulk[:mib])
		}
		return err
	}
	return tomcast.Snapshot{Write: write, Digest: func() uint64 { return header.Checksum.Hash }}, nil
}

func (a *app) restore(r io.Reader) error {
	var header snapshotHeader
	if err := binary.Read(r, binary.LittleEndian, &header); err != nil {
		return err
	}
	a.state.Checksum = header.Checksum
	a.bulk = a.bulk[:header.Bulk]
	a.restoredMiB.Store(header.Bulk / mib)
	_, err := io.ReadFull(r, a.bulk)
	return err
}
