package procgroup

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/tomcast/tomcast/internal/testutil"
)

// waitForStopped polls, since no event reports the state of a grandchild.
func waitForStopped(t *testing.T, pid int, expected bool) {
	t.Helper()
	process, err := procfs.NewProc(pid)
	testutil.RequireNoError(t, err)
	testutil.WaitUntil(t, fmt.Sprintf("process %d has stopped=%t", pid, expected), func() bool {
		stat, err := process.Stat()
		testutil.RequireNoError(t, err)
		return (stat.State == "T") == expected
	})
}

func TestGroup_FreezeResumeAndKillReachGrandchildren(t *testing.T) {
	cmd := exec.Command("sh", "-c", `(sleep 100; echo survived) & echo $!; wait`)
	pipe, err := cmd.StdoutPipe()
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, Start(cmd, KillOnParentExit))
	output := bufio.NewReader(pipe)
	var grandchildPID int
	_, err = fmt.Fscanln(output, &grandchildPID)
	testutil.RequireNoError(t, err)

	testutil.RequireNoError(t, Freeze(cmd.Process))
	waitForStopped(t, grandchildPID, true)
	testutil.RequireNoError(t, Resume(cmd.Process))
	waitForStopped(t, grandchildPID, false)
	testutil.RequireNoError(t, Kill(cmd.Process))
	remainingOutput, err := io.ReadAll(output)
	testutil.RequireNoError(t, err)
	_ = cmd.Wait()
	if len(remainingOutput) > 0 {
		t.Fatalf("the grandchild wrote %q after Kill", remainingOutput)
	}
}

func TestKill_ReportsEmptyGroup(t *testing.T) {
	cmd := exec.Command("true")
	testutil.RequireNoError(t, Start(cmd, KillOnParentExit))
	testutil.RequireNoError(t, cmd.Wait())
	testutil.AssertErrorIs(t, Kill(cmd.Process), os.ErrProcessDone)
}
