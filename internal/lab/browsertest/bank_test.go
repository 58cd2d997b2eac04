package browsertest

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tomcast/tomcast/internal/procgroup"
)

var picturePath = flag.String("picture", "", "where TestBank_RaceOnProjector saves the README's picture")

// bankTab shows a running `tomcast demo --web`.
type bankTab struct {
	*tab
	serverPID int
	// stopServer interrupts the server, and checks that it leaves no files.
	stopServer func()
}

func newBankTab(t testing.TB, size viewport, timeout time.Duration) *bankTab {
	temporaryDirectory := t.TempDir()
	cmd := exec.Command(buildCommand(t), "demo", "--web")
	cmd.Env = append(os.Environ(), "TMPDIR="+temporaryDirectory)
	cmd.Stderr = os.Stderr
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = procgroup.Start(cmd, procgroup.KillOnParentExit) // a test that times out runs no cleanup
	}
	if err != nil {
		t.Fatal(err)
	}
	stopServer := sync.OnceFunc(func() {
		_ = cmd.Process.Signal(os.Interrupt) // Wait reports a server that had failed
		err := cmd.Wait()
		leftovers, _ := os.ReadDir(temporaryDirectory)
		if err != nil || len(leftovers) > 0 {
			t.Errorf("the demo exited with %v, and left %v", err, leftovers)
		}
	})
	t.Cleanup(stopServer)
	lines := bufio.NewScanner(output)
	for !strings.HasPrefix(lines.Text(), "http://") {
		if !lines.Scan() {
			t.Fatal("the demo printed no address")
		}
	}
	return &bankTab{tab: openTab(t, lines.Text(), size, timeout), serverPID: cmd.Process.Pid, stopServer: stopServer}
}

// waitForText waits until every match of selector contains text.
func (b *bankTab) waitForText(selector, text string) {
	b.t.Helper()
	b.waitUntil(fmt.Sprintf(`((matches) => matches.length && matches.every((element) => element.textContent.includes(%q)))([...document.querySelectorAll(%q)])`, text, selector))
}

// waitForRace returns the race's result, once the controls accept requests again.
func (b *bankTab) waitForRace(verdictClass string) string {
	b.t.Helper()
	b.waitUntil(fmt.Sprintf(`document.querySelector("#steps.%s") && document.querySelector("#race").ariaDisabled === "false"`, verdictClass))
	return b.getText("#steps li:last-child")
}

func (b *bankTab) clickFault(site int, fault string) {
	b.t.Helper()
	b.click(fmt.Sprintf("#site-%d [data-fault=%s]", site, fault))
}

func (b *bankTab) assertFitsProjector() {
	b.t.Helper()
	b.assertInViewport("header, #messages, .site, #latency, #ack-rule, #notice")
	b.assertNoHorizontalOverflow("html, .site")
}

func TestBank_RaceOnProjector(t *testing.T) {
	b := newBankTab(t, projector, 5*time.Minute)
	b.assertOmits(".site footer .primary", "Bring back")
	b.click("#race")
	// A held ack is on the page for a limited time, but its step stays.
	b.waitForText("#steps", "holds its ack")
	b.assertFitsProjector()
	if *picturePath != "" {
		b.waitUntil(`document.querySelectorAll(".deliveries li").length >= 4`)
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(*picturePath, png, 0o666)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	result := b.waitForRace("good")
	balance := b.getText("#site-1 .balances > :first-child dd")
	if balance != "$1,111.00" && balance != "$1,110.00" || !strings.Contains(result, balance) {
		t.Errorf("the result is %q, and the balance %s", result, balance)
	}
	b.waitForText(".balances", balance)
	b.saveScreenshots("bank-race")
	b.assertContains(".status", "condition 1", "condition 2", "held, then condition 3")

	b.click("#ordering")
	b.waitForRace("bad")
	b.assertContains("#steps", "$1,111.00 in San Francisco against $1,110.00 in New York")
	b.assertContains("#site-2 .deliveries .differs:first-child", "add 1% interest to alice")
	b.assertFitsProjector()
	b.saveScreenshots("bank-unordered")
}

func TestBank_FaultsByMouse(t *testing.T) {
	b := newBankTab(t, projector, 5*time.Minute)
	b.click("#site-2 form button")
	b.waitForText(".balances", "$1,100.00")

	b.clickFault(3, "slow")
	b.waitForText("#site-3 .role", "follower")
	b.click("#site-3 form button")
	b.waitForText(".balances", "$1,200.00")
	b.waitUntil(`document.querySelector("#chart .site-3").getAttribute("d").split("L").length > 12`)
	b.assertFitsProjector()
	b.saveScreenshots("bank-slow")
	b.clickFault(3, "none")

	b.clickFault(1, "wipe")
	b.waitForText("#site-1 .role", "wiped")
	b.assertOmits("#site-1 .balances", "$")
	b.clickFault(1, "none")
	b.waitForText(".balances", "$1,200.00")

	b.clickFault(1, "kill")
	b.clickFault(2, "freeze")
	b.waitForText("#site-1 .role", "dead")
	b.waitForText("#site-2 .role", "frozen")
	b.waitForText("#site-3 .status", "Waiting")
	b.assertFitsProjector()
	b.saveScreenshots("bank-no-majority")

	b.allowConsoleOutput = true // the browser logs the failed requests
	b.click("#site-1 form button")
	b.waitForText("#notice", "San Francisco is down")
	b.stopServer()
	b.waitUntil(`!document.querySelector("#disconnected").hidden`)
	b.assertInViewport("#disconnected")
}

func TestBank_KeyboardOnlyOnPhone(t *testing.T) {
	const name = `<img src=x>&"`
	b := newBankTab(t, phone, 5*time.Minute)
	// Each list is picked from by typing, and the next keys follow at once.
	b.tabTo("#site-1 [name=op]")
	b.pressKeys("o", kb.Tab, "7", kb.Tab, name, kb.Enter)
	b.waitForText(".balances", name+"$7.00")
	b.assertContains("#site-3 .deliveries", "open "+name+" with $7.00")
	if evaluate[bool](b.tab, `Boolean(document.querySelector("main img"))`) {
		t.Error("an account's name became markup")
	}
	b.tabTo("#site-2 [name=op]")
	b.pressKeys("t", kb.Tab, "25", kb.Tab, "c", kb.Tab, "a", kb.Tab, kb.Enter)
	b.waitForText(".deliveries", "transfer $25.00 from carol to alice")
	b.waitForText("#notice", "Transferred $25.00")
	b.assertInViewport("#notice")

	b.tabTo("#site-3 [data-fault=cut-off]")
	b.pressKeys(" ")
	b.waitForText("#site-3 .role", "no view")
	b.saveScreenshots("bank-phone-cut-off")
	b.pressKeys(kb.Tab, kb.Enter)
	b.waitUntil(`/member|follower/.test(document.querySelector("#site-3 .role").textContent)`)

	b.tabTo("#ordering")
	b.pressKeys(" ")
	b.waitForRace("bad")
	b.assertNoHorizontalOverflow("html, .site")
	b.saveScreenshots("bank-phone")
	b.pressKeys(kb.Enter)
	b.waitForText("#rule", "Post-dated")
	b.waitForText(".balances", name+"$7.00")
}
