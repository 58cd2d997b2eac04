package engine

import "time"

// speedWindow is how long a sample counts as recent: for one to two windows.
const speedWindow = time.Second

// recentRange tracks the smallest and largest of the recent samples.
type recentRange struct {
	windowStart       time.Duration
	current, previous sampleRange
}

type sampleRange struct{ smallest, largest time.Duration }

func (r *recentRange) add(sample, now time.Duration) {
	if age := now - r.windowStart; age >= speedWindow {
		r.previous = r.current
		if age >= 2*speedWindow {
			r.previous.largest = 0
		}
		r.current = sampleRange{}
		r.windowStart = now
	}
	r.current.smallest = earliest(r.current.smallest, sample)
	r.current.largest = max(r.current.largest, sample)
}

// min returns the smallest of the latest samples however old, or 0 if there is none.
func (r *recentRange) min() time.Duration { return earliest(r.current.smallest, r.previous.smallest) }

// max returns the largest recent sample, or 0 if there is none.
func (r *recentRange) max(now time.Duration) time.Duration {
	switch age := now - r.windowStart; {
	case age >= 2*speedWindow:
		return 0
	case age >= speedWindow:
		return r.current.largest
	}
	return max(r.current.largest, r.previous.largest)
}

// quantile is the divisor of a [quantileEstimate]'s downward step.
type quantile time.Duration

const (
	median       quantile = 5
	percentile95 quantile = 80
)

// quantileEstimate follows a quantile of a stream of samples in constant space. It
// steps towards each sample by a fraction of itself, so one outlier moves it little.
type quantileEstimate struct{ value time.Duration }

func (q *quantileEstimate) add(sample time.Duration, target quantile) {
	switch {
	case q.value == 0:
		q.value = sample
	case sample > q.value:
		q.value = min(sample, q.value+q.value/4+1)
	default:
		q.value = max(sample, q.value-q.value/time.Duration(target))
	}
}
