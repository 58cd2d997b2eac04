package engine

import (
	"time"

	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// throttleDuration is how long a limit lasts. The unlimited rate is then measured again,
// since the demand may have grown.
const throttleDuration = 3 * speedWindow

// catchUpThrottle slows the senders by a tenth for a lagging voter that is about as
// fast as the group. At full load it would otherwise never catch up. A voter that
// is much slower is left to lag, and a faster one needs no help.
type catchUpThrottle struct {
	// The last sample of the group's and the lagging voter's positions.
	sampledAt                time.Duration
	groupBytes, laggingBytes uint64

	// bytesPerSecond limits the growth of the history since the sample. 0 is no limit.
	bytesPerSecond float64
	limitUntil     time.Duration
	// resumeAt is when a refused sender may continue, or 0.
	resumeAt time.Duration
}

// update takes the heartbeat of the lagging voter, or nil if there is none.
func (t *catchUpThrottle) update(laggingVoter *wire.Status, groupBytes uint64, now time.Duration) {
	if laggingVoter == nil {
		*t = catchUpThrottle{}
		return
	}
	elapsed := now - t.sampledAt
	if elapsed < speedWindow {
		return
	}
	groupRate := float64(groupBytes-t.groupBytes) / elapsed.Seconds()
	laggingRate := (float64(laggingVoter.ProcessedBytes) - float64(t.laggingBytes)) / elapsed.Seconds()
	switch {
	case t.sampledAt == 0 || laggingRate <= t.bytesPerSecond || t.bytesPerSecond != 0 && now >= t.limitUntil:
		t.bytesPerSecond = 0
	case t.bytesPerSecond == 0 && laggingRate > 0.92*groupRate && laggingRate < 1.1*groupRate:
		t.bytesPerSecond = 0.9 * groupRate
		t.limitUntil = now + throttleDuration
	}
	t.sampledAt = now
	t.groupBytes = groupBytes
	t.laggingBytes = laggingVoter.ProcessedBytes
}

// allows reports whether an update may be issued when the history has the given size.
func (t *catchUpThrottle) allows(groupBytes uint64, now time.Duration) bool {
	if t.bytesPerSecond == 0 {
		return true
	}
	allowedAt := t.sampledAt + time.Duration(float64(groupBytes-t.groupBytes)/t.bytesPerSecond*float64(time.Second))
	if now < allowedAt {
		t.resumeAt = allowedAt
	}
	return now >= allowedAt
}

func (t *catchUpThrottle) expire(now time.Duration) {
	if t.resumeAt <= now {
		t.resumeAt = 0
	}
}
