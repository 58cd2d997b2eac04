//go:build operations

package linearizability

import (
	"slices"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast"
)

func (s server) GetRole(_ procs.None, role *tomcast.Role) error {
	*role = s.replica.Node().Status().Role
	return nil
}

func (r *run) getRole(id clock.ProcessID) tomcast.Role {
	role, err := procs.Call[tomcast.Role](r.ctx, r.group, id, "GetRole", procs.None{})
	r.RequireNoError(err)
	return role
}

// requireProgressInEveryRole repeats requireProgress until the nodes have had their expected roles on both sides of it.
func (r *run) requireProgressInEveryRole() {
	hasExpectedRoles := func() bool {
		return r.getRole(1) == tomcast.RoleMember && r.getRole(distantID) == tomcast.RoleFollower && r.getRole(nonVoterID) == tomcast.RoleNonVoter
	}
	r.WaitUntil("a member, a follower and a non-voter have served requests", func() bool {
		if !hasExpectedRoles() {
			return false
		}
		r.requireProgress(r.group.IDs()...)
		return hasExpectedRoles()
	})
}

func TestHistory_IsLinearizableAtFollowersAndNonVoters(t *testing.T) {
	t.Parallel()
	r := startRun(t, mixedRolesMode, 4)
	stop := r.startClients()
	all := r.group.IDs()
	r.requireProgressInEveryRole()
	// A fault at either member is one at the followers' upstream, and needs the distant voter back in the view.
	for _, faultTarget := range slices.Backward(all) {
		r.freezeAndResume(faultTarget)
		r.killAndRestart(faultTarget)
	}
	r.requireProgressInEveryRole()
	for _, isolated := range []clock.ProcessID{distantID, nonVoterID} {
		r.readAtIsolatedNode(isolated, Request{})
	}
	stop()
	r.assertLinearizable()
}
