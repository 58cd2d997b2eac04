package flags

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/httpapi/access"
)

func parsePeers(list string) (map[clock.ProcessID]string, error) {
	peers := map[clock.ProcessID]string{}
	for _, entry := range splitList(list) {
		number, addr, _ := strings.Cut(entry, "=")
		n, err := strconv.ParseUint(number, 10, 32)
		if err != nil || addr == "" {
			return nil, fmt.Errorf("--peers has %q: expected ID=HOST:PORT, such as 1=127.0.0.1:7001", entry)
		}
		if _, duplicate := peers[clock.ProcessID(n)]; duplicate {
			return nil, fmt.Errorf("--peers lists node %d twice", n)
		}
		peers[clock.ProcessID(n)] = addr
	}
	if len(peers) == 0 {
		return nil, errors.New("--peers is missing: list every node, such as 1=127.0.0.1:7001,2=127.0.0.1:7002,3=127.0.0.1:7003")
	}
	return peers, nil
}

func parseOrigins(lists []string) ([]string, error) {
	var origins []string
	for _, entry := range splitList(strings.Join(lists, ",")) {
		origin, err := access.ParseOrigin(entry)
		if err != nil {
			return nil, fmt.Errorf("--allow-origin: %w", err)
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

// findIDByHostname returns the only peer with this host name, short or fully qualified.
func findIDByHostname(peers map[clock.ProcessID]string, hostname string) (clock.ProcessID, error) {
	ownName := strings.ToLower(hostname) + "."
	var found []clock.ProcessID
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		host, _, _ := net.SplitHostPort(peers[id])
		if name := strings.ToLower(host) + "."; isHostname(host) && (strings.HasPrefix(name, ownName) || strings.HasPrefix(ownName, name)) {
			found = append(found, id)
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("give --id: this machine's host name, %q, matches %d of the peers", hostname, len(found))
	}
	return found[0], nil
}

func isHostname(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil && host != ""
}

// parseAge is time.ParseDuration for a positive duration, which may start with whole days, as in 7d or 1d12h.
func parseAge(text string) (age time.Duration, ok bool) {
	if number, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, err := strconv.ParseUint(number, 10, 16)
		if err != nil || strings.HasPrefix(rest, "-") {
			return 0, false
		}
		text = fmt.Sprintf("%dh%s", 24*days, rest)
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age > 0
}

func parseRetainAge(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if text == "" || text == "0" {
		return 0, nil
	}
	age, ok := parseAge(text)
	if !ok || age < time.Second {
		return 0, fmt.Errorf("--retain-age is %q: give an age of at least 1s, such as 7d, 12h or 30m", text)
	}
	return age, nil
}

// ParseSince reads the value of --since: a time in RFC 3339 format, or an age before now. It returns the zero time for "".
func ParseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, ok := parseAge(text); ok {
		return now.Add(-age), nil
	}
	since, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return since, UsageError{fmt.Errorf("--since is %q: give an age such as 10m or 7d, or a time such as 2027-01-31T09:00:00Z", text)}
	}
	return since, nil
}

// minRetain catches a size typed without its unit, which would drop nearly all history.
const minRetain = 64 << 10

func parseRetain(size string) (int64, error) {
	size = strings.TrimSpace(size)
	if size == "" || size == "0" {
		return 0, nil
	}
	n, err := humanize.ParseBytes(size)
	// "30m" is likelier to mean minutes than megabytes, and "1,5GB" would be read as 15.
	if err != nil || n < minRetain || n > math.MaxInt64 || strings.HasSuffix(size, "m") || strings.Contains(size, ",") {
		return 0, fmt.Errorf("--retain is %q: give a size of at least 64KiB, such as 500MB or 1.5GiB", size)
	}
	return int64(n), nil
}
