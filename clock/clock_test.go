package clock_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/clock"
)

func TestReceive_AdvancesPastBothClocks(t *testing.T) {
	for _, c := range []struct{ own, sent, expected clock.Time }{{0, 0, 1}, {2, 2, 3}, {3, 9, 10}, {9, 3, 10}} {
		own := clock.At(c.own)
		if actual := own.Receive(c.sent); actual != c.expected || own.Now() != c.expected {
			t.Errorf("at %d, Receive(%d) = %d and then reads %d, expected %d", c.own, c.sent, actual, own.Now(), c.expected)
		}
	}
}

func newTimestamp(t clock.Time, p clock.ProcessID) clock.Timestamp {
	return clock.Timestamp{Time: t, Process: p}
}

func TestTimestamp_OrdersByTimeThenProcess(t *testing.T) {
	// 3.2 comes before 3.10: the text form is not a decimal fraction.
	ascending := []clock.Timestamp{{}, newTimestamp(1, 1), newTimestamp(1, 2), newTimestamp(2, 1), newTimestamp(3, 2), newTimestamp(3, 10), newTimestamp(10, 1), newTimestamp(math.MaxUint64, math.MaxUint32)}
	for i, a := range ascending {
		if a.IsZero() != (i == 0) {
			t.Errorf("%v.IsZero() = %v", a, a.IsZero())
		}
		for j, b := range ascending {
			if actual := a.Compare(b); (actual < 0) != (i < j) || (actual == 0) != (i == j) {
				t.Errorf("%v.Compare(%v) = %d", a, b, actual)
			}
			if a.Before(b) != (i < j) {
				t.Errorf("%v.Before(%v) = %v", a, b, a.Before(b))
			}
		}
	}
}

func TestTimestamp_RoundTripsThroughJSON(t *testing.T) {
	for text, timestamp := range map[string]clock.Timestamp{
		`"3.1"`:                             newTimestamp(3, 1),
		`"3.10"`:                            newTimestamp(3, 10),
		`"18446744073709551615.4294967295"`: newTimestamp(math.MaxUint64, math.MaxUint32),
	} {
		if actual, err := json.Marshal(timestamp); err != nil || string(actual) != text {
			t.Errorf("Marshal(%v) = %s, %v", timestamp, actual, err)
		}
		var decoded clock.Timestamp
		if err := json.Unmarshal([]byte(text), &decoded); err != nil || decoded != timestamp {
			t.Errorf("Unmarshal(%s) = %v, %v", text, decoded, err)
		}
	}
}

func TestUnmarshalText_RejectsInvalidTextWithoutChange(t *testing.T) {
	for _, text := range []string{"", "3", "3.", ".1", "3.1.2", "-3.1", "3,1", " 3.1", "3.4294967296", "18446744073709551616.1"} {
		timestamp := clock.Timestamp{Time: 7, Process: 7}
		err := timestamp.UnmarshalText([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "such as 3.1") || timestamp.String() != "7.7" {
			t.Errorf("UnmarshalText(%q) left %v, with error %v", text, timestamp, err)
		}
	}
}
