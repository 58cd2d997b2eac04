//go:build unix

package e2e

import (
	"bufio"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil/proccluster"
)

// startWithOutput starts cmd, and returns a function that reads its standard output and
// error until a line matches pattern.
func startWithOutput(c *proccluster.Cluster, cmd *exec.Cmd, start func()) (readUntil func(pattern string)) {
	output, err := cmd.StdoutPipe()
	c.RequireNoError(err)
	cmd.Stderr = cmd.Stdout
	start()
	lines := bufio.NewScanner(output)
	return func(pattern string) {
		c.Helper()
		var skipped []string
		for lines.Scan() {
			if regexp.MustCompile(pattern).MatchString(lines.Text()) {
				return
			}
			skipped = append(skipped, lines.Text())
		}
		c.Fatalf("no line matches %q in:\n%s", pattern, strings.Join(skipped, "\n"))
	}
}

func TestBank_TerminalsShowCommandsBalancesAndWaits(t *testing.T) {
	c := proccluster.New(t, "bank", "serve")
	site := c.NodeCommand(1)
	readSite := startWithOutput(c, site, func() { c.StartCommand(1, site) })
	c.Start(2, 3)
	c.WaitHealthy(1, 2, 3)
	follow := c.Command("bank", "balance", "--follow")
	readFollow := startWithOutput(c, follow, func() { c.RequireNoError(follow.Start()) })
	readFollow("no accounts")

	c.Run("bank", "open", "alice", "1,000", "--server", c.HTTP[2])
	readSite(`^#1 +at \d+\.\d +from site 2  open alice with \$1,000.00: alice has \$1,000.00`)
	readFollow(`^alice  \$1,000.00`)
	c.RunExpectingExit(1, "bank", "withdraw", "alice", "2,000")
	readSite(`^#2 .*withdraw \$2,000.00 from alice: refused`)
	c.Run("bank", "open", "a\u202eb")
	readSite(`open a\\xe2\\x80\\xaeb with`)

	c.Stop(2, syscall.SIGKILL)
	c.Stop(3, syscall.SIGKILL)
	deposit := c.Command("bank", "deposit", "alice", "100")
	readDeposit := startWithOutput(c, deposit, func() { c.RequireNoError(deposit.Start()) })
	readDeposit("^Waiting for site 2 and site 3: site 1 reports no majority")
	readFollow("^Waiting for site 2 and site 3")

	c.Start(3)
	readDeposit("^Deposited")
	c.RequireNoError(deposit.Wait())
	readFollow(`^alice +\$1,100.00`)
	c.RequireNoError(follow.Process.Signal(syscall.SIGINT))
	c.RequireNoError(follow.Wait())
}
