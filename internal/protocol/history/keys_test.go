package history

import (
	"runtime"
	"strconv"
	"testing"
	"time"
)

const startMicros = 1_800_000_000_000_000

// keyFixture uses numbered keys at a group time of its own.
type keyFixture struct {
	metadata *Metadata
	elapsed  time.Duration
}

func (f *keyFixture) use(number int, ttl time.Duration, since uint64) Outcome {
	key := NewKey(strconv.Itoa(number), since, nil)
	key.TTLSeconds = uint32(ttl.Seconds())
	entry := newNextEntry(f.metadata, key)
	entry.UnixMicros = startMicros + uint64(f.elapsed.Microseconds())
	_, outcome := f.metadata.Apply(entry)
	return outcome
}

func (f *keyFixture) assertUse(t *testing.T, number int, ttl time.Duration, since uint64, expected Result) {
	t.Helper()
	if outcome := f.use(number, ttl, since); outcome.Result != expected {
		t.Errorf("key %d after %v: got result %d, expected %d", number, f.elapsed, outcome.Result, expected)
	}
}

func TestKeys_LastForTheirTTLBeyondTheWindow(t *testing.T) {
	f := keyFixture{metadata: new(Metadata)}
	first := f.use(0, 0, 0)
	f.use(-1, time.Hour, 0)
	for number := range KeyWindow + 2000 {
		f.use(number+1, 0, 0)
	}
	f.metadata = encodeAndDecode(t, f.metadata.Freeze())
	f.elapsed = DefaultKeyTTL - time.Microsecond
	f.use(-2, 0, 0)
	if repeat := f.use(0, 0, 0); repeat != (Outcome{KeyRepeated, first.Index, first.Timestamp}) {
		t.Errorf("just before its TTL, the first key gives %+v, and first gave %+v", repeat, first)
	}
	f.assertUse(t, -3, 0, SinceStart, Accepted)

	f.elapsed = DefaultKeyTTL
	for range 100 {
		f.use(-2, 0, 0)
	}
	if stats := f.metadata.KeyStats(); stats.Count != KeyWindow+1 || stats.OldestUnixSeconds != startMicros/1e6 {
		t.Errorf("after the TTL: %+v", stats)
	}
	f.assertUse(t, 0, 0, SinceStart, KeyExpired)
	f.assertUse(t, -1, 0, 0, KeyRepeated)
	for number := 2003; number <= KeyWindow+2000; number += 97 { // eviction has moved their slots
		f.assertUse(t, number, 0, 0, KeyRepeated)
	}
	f.assertUse(t, 1, 0, 0, Accepted)
}

func TestKeys_AreRefusedAtEachLimitAndNotEvicted(t *testing.T) {
	f := keyFixture{metadata: new(Metadata)}
	f.metadata.keys.limits = [2]int{2, 2}
	f.assertUse(t, 1, time.Hour, 0, Accepted)
	f.assertUse(t, 2, MaxKeyTTL, 0, Accepted)
	f.assertUse(t, 3, time.Hour, 0, KeyLimit)
	f.assertUse(t, 3, 0, 0, Accepted)
	f.assertUse(t, 4, 0, 0, Accepted)
	f.assertUse(t, 5, 0, 0, KeyLimit)
	for number := range 4 {
		f.assertUse(t, number+1, 0, 0, KeyRepeated)
	}
}

// BenchmarkKeys reports the memory for each key, once b.N are held.
func BenchmarkKeys(b *testing.B) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	f := keyFixture{metadata: new(Metadata)}
	for number := range b.N {
		f.use(number, 0, 0)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/float64(f.metadata.KeyStats().Count), "B/key")
}
