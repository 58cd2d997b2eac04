package console

import (
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

func TestFormatStatus_ExplainsRolesAndFaults(t *testing.T) {
	text := FormatStatus(&tomcast.Status{
		ID: 1, Ready: true, Disputed: true, SnapshotError: "a cycle\x1b[2J", Corruption: "bad checksum",
		Nodes: []tomcast.NodeStatus{
			{ID: 1, Address: "a:1", Connected: true, Role: tomcast.RoleMember, Healthy: true, Index: 9, SyncSeconds: 0.0004, AppVersion: 7},
			{ID: 2, Connected: true, Role: tomcast.RoleFollower, Healthy: true, Excluded: "distant", Index: 8, Lag: 1, RoundTripSeconds: 0.13},
			{ID: 3, Connected: true, Role: tomcast.RoleFollower, Excluded: "slow_disk"},
			{ID: 4, Role: tomcast.RoleUnreachable, Problem: "connection refused"},
		},
	})
	testutil.AssertContains(t, strings.Join(strings.Fields(text), " "),
		"DISPUTED", `not compacted: a cycle\x1b[2J`, "repaired: bad checksum",
		"node 2, because the others have a lower latency without it. It keeps up",
		"node 3, because its disk syncs too slowly. It is NOT keeping up",
		"1 a:1 member yes 9 0 - 0.40 ms 7", "2 - follower yes 8 1 130 ms - 0", "4 - unreachable no - - - - - connection refused")
}
