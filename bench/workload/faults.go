package workload

import (
	"sync/atomic"
	"time"
)

// Faults is the delays that are injected into one node. It is safe for concurrent
// use. A nil *Faults injects none.
type Faults struct{ syncDelay, applyDelay atomic.Int64 }

// SetDelays sets the delay before each sync and before each message is applied.
func (f *Faults) SetDelays(syncDelay, applyDelay time.Duration) {
	f.syncDelay.Store(int64(syncDelay))
	f.applyDelay.Store(int64(applyDelay))
}

// BeforeSync sleeps for the sync delay.
func (f *Faults) BeforeSync() {
	if f != nil {
		time.Sleep(time.Duration(f.syncDelay.Load()))
	}
}

// BeforeApply sleeps for the apply delay.
func (f *Faults) BeforeApply() {
	if f != nil {
		time.Sleep(time.Duration(f.applyDelay.Load()))
	}
}
