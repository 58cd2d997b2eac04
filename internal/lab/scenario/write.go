package scenario

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tomcast/tomcast/clock"
)

// YAML returns the scenario as a file, omitting keys that have their default values.
func (s *Scenario) YAML() []byte {
	var buffer bytes.Buffer
	writeKey := func(isSet bool, key string, value string) {
		if isSet {
			fmt.Fprintf(&buffer, "%s: %s\n", key, value)
		}
	}
	writeList := func(key string, count int, formatItem func(i int) string) {
		if count > 0 {
			fmt.Fprintf(&buffer, "%s:\n", key)
		}
		for i := range count {
			fmt.Fprintf(&buffer, "  - %s\n", formatItem(i))
		}
	}
	writeKey(s.Title != "", "title", quoteIfNeeded(s.Title))
	writeKey(s.About != "", "about", quoteIfNeeded(s.About))
	writeKey(s.Variation, "variation", "true")
	writeList("processes", len(s.Processes), func(i int) string {
		p := s.Processes[i]
		name := quoteIfNeeded(p.Name)
		if p.Name == "" {
			name = formatProcessID(clock.ProcessID(i + 1))
		}
		if p.Clock == 0 {
			return name
		}
		return formatFlowMapping("name", name, "clock", formatNonZero(p.Clock))
	})
	writeKey(s.Balance != 1000_00, "balance", formatHundredths(int64(s.Balance)))
	writeKey(true, "rule", s.Rule.Name)
	writeKey(true, "links", s.Links())
	writeKey(s.Delay != 1, "delay", formatNonZero(s.Delay))
	writeKey(len(s.Updates) == 0, "updates", "[]")
	writeList("updates", len(s.Updates), func(i int) string {
		u := s.Updates[i]
		var deposit, interest, manual string
		if u.Manual {
			manual = "true"
		}
		if u.Deposit != 0 {
			deposit = formatHundredths(int64(u.Deposit))
		}
		if u.Interest != 0 {
			interest = u.Interest.String()
		}
		return formatFlowMapping("name", quoteIfNeeded(u.Name), "by", formatProcessID(u.By), "at", formatNonZero(u.At), "deposit", deposit, "interest", interest, "manual", manual)
	})
	writeList("delays", len(s.Delays), func(i int) string {
		d := s.Delays[i]
		return formatFlowMapping("from", formatProcessID(d.From), "to", formatProcessID(d.To), "update", quoteIfNeeded(d.Update), "ticks", formatNonZero(d.Ticks))
	})
	writeFaults := func(key string, faults []Fault) {
		writeList(key, len(faults), func(i int) string {
			return formatFlowMapping("process", formatProcessID(faults[i].Process), "at", strconv.Itoa(faults[i].At))
		})
	}
	writeFaults("crashes", s.Crashes)
	writeFaults("exclusions", s.Exclusions)
	writeKey(s.ViewChangeAfter != 0, "view-change-after", formatNonZero(s.ViewChangeAfter))
	writeList("schedule", len(s.Schedule), func(i int) string { return quoteIfNeeded(s.Schedule[i].String()) })
	return buffer.Bytes()
}

// formatFlowMapping writes key and value pairs on one line, without the empty values.
func formatFlowMapping(pairs ...string) string {
	var fields []string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fields = append(fields, pairs[i]+": "+pairs[i+1])
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func formatNonZero[N int | clock.Time](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func formatProcessID(id clock.ProcessID) string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("P%d", id)
}

var plainScalarPattern = regexp.MustCompile(`^(\pL[\pL\d /.-]*)?$`)

// quoteIfNeeded relies on Go's string escapes being valid in YAML.
func quoteIfNeeded(text string) string {
	if plainScalarPattern.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
