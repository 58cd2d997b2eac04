//go:build linux && netns

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

func TestMachines_SurviveLateDNSPartitionsAndAddressChanges(t *testing.T) {
	const payload = "a payload that nobody may overhear"
	nodes := []string{"alpha", "beta", "gamma"}
	l := newLAN(t, "alpha", "beta", "gamma", "laptop")
	alpha := l.machines["alpha"]
	gamma := l.machines["gamma"]
	laptop := l.machines["laptop"]
	l.bridge.run("tcpdump -i br0 --immediate-mode -B 65536 -U -Z root -w capture 2> tcpdump.log &")
	l.bridge.waitForOutput("cat tcpdump.log", "listening")
	laptop.run(`tomcast keygen
		export TOMCAST_SERVER=gamma:8001,beta:8001,alpha:8001 TOMCAST_TOKEN_FILE=keys/client/token TOMCAST_CA_FILE=keys/client/ca.crt TOMCAST_TIMEOUT=1m`)
	l.copy(laptop, "keys/node", nodes...)
	var expected string
	send := func(round int) {
		laptop.run(fmt.Sprintf("seq -f '%s %d %%g' 200 | tomcast send", payload, round))
		for i := 1; i <= 200; i++ {
			expected += fmt.Sprintln(payload, round, i)
		}
	}
	requireAllCaughtUp := func() {
		t.Helper()
		for _, name := range nodes {
			l.machines[name].run("tomcast status --wait")
			l.machines[name].waitForOutput("tomcast tail | wc -l", fmt.Sprint(strings.Count(expected, "\n")))
			if actual := l.machines[name].run("tomcast tail"); actual != expected {
				t.Fatalf("%s has:\n%s", name, actual)
			}
		}
	}

	// No machine can resolve gamma yet, not even gamma, and it can resolve no name.
	l.setHosts(map[string]int{"alpha": 1, "beta": 2})
	gamma.run("echo 127.0.0.1 localhost > hosts; mount --bind hosts /etc/hosts")
	for _, name := range nodes {
		l.machines[name].run(`export TOMCAST_SECRET_FILE=keys/node/secret TOMCAST_TOKEN_FILE=keys/node/token TOMCAST_CA_FILE=keys/node/ca.crt TOMCAST_TIMEOUT=1m
			tomcast node --peers 1=alpha:7001,2=beta:7001,3=gamma:7001 --dir data --http :8001 --metrics :9001 2>> tomcast.log &`)
	}
	alpha.waitForOutput("tomcast status", "WAITING", "For      node 3", "lookup gamma")
	gamma.run("umount /etc/hosts")
	l.setHosts(map[string]int{"alpha": 1, "beta": 2, "gamma": 3})
	send(1)
	requireAllCaughtUp()
	laptop.run("tomcast tail --follow > followed 2>&1 &")
	laptop.waitForOutput("wc -l < followed", "200")

	// Packets between gamma and its peers are dropped, with no reset. Clients still reach it.
	gamma.run(`nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; }; add chain ip cut out { type filter hook output priority 0; }'
		nft add rule ip cut in ip saddr 192.0.2.1-192.0.2.2 drop
		nft add rule ip cut out ip daddr 192.0.2.1-192.0.2.2 drop`)
	send(2)
	laptop.waitForOutput("wc -l < followed", "400")
	gamma.waitForOutput("tomcast status", "WAITING", "nodes 1, 2", "majority")
	testutil.RequireContains(t, laptop.run("curl -sS -m 3 -w '%{http_code}' --cacert keys/client/ca.crt -H @keys/client/header -d x https://gamma:8001/v1/messages"), "503", "not_sent")
	gamma.run("nft delete table ip cut")
	requireAllCaughtUp()

	gamma.run("ip addr flush dev eth0; ip addr add " + formatLANAddress(33) + "/24 dev eth0")
	alpha.waitForOutput("tomcast status", "View     nodes 1, 2 ")
	l.setHosts(map[string]int{"alpha": 1, "beta": 2, "gamma": 33})
	send(3)
	requireAllCaughtUp()
	laptop.waitForOutput("wc -l < followed", "600")
	if actual := laptop.run("cat followed"); actual != expected {
		t.Fatalf("the subscriber printed:\n%s", actual)
	}

	// The plain address shows that the capture would reveal text if there were any.
	laptop.run("curl -fsS http://alpha:9001/metrics > /dev/null")
	l.bridge.waitForOutput("grep -ac tomcast_failures_tolerated capture > /dev/null; echo status $?", "status 0")
	capture, err := os.ReadFile(filepath.Join(l.bridge.dir, "capture"))
	testutil.RequireNoError(t, err)
	if len(capture) < 3*len(expected) {
		t.Fatalf("the capture has only %d bytes", len(capture))
	}
	secrets := []string{payload, strings.TrimSpace(alpha.run("head -n 1 keys/node/token")), strings.TrimSpace(alpha.run("cat keys/node/secret"))}
	for _, text := range append(secrets, base64.StdEncoding.EncodeToString([]byte(payload[:30]))) {
		if bytes.Contains(capture, []byte(text)) {
			t.Errorf("%q crossed the network in plaintext", text)
		}
	}
}

func TestMachines_FollowOperationsManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	testutil.RequireNoError(t, err)
	l := newLAN(t, "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "laptop")
	l.setHosts(map[string]int{"alpha": 1, "beta": 2, "gamma": 3, "delta": 4, "epsilon": 5, "zeta": 6})
	laptop := l.machines["laptop"]
	var transcript string
	for _, block := range regexp.MustCompile("(?s)```sh(\n.*?)\n```").FindAllStringSubmatch(string(manual), -1) {
		steps := strings.Split(block[1], "\n# on ")
		if steps[0] != "" {
			t.Fatalf("this block does not say where it runs:%s", block[1])
		}
		for _, step := range steps[1:] {
			machineNames, script, _ := strings.Cut(step, "\n")
			for name := range strings.SplitSeq(machineNames, ", ") {
				output := l.machines[name].run(script)
				t.Logf("on %s:\n%s\n-----\n%s", name, script, output)
				transcript += output
			}
			// What the manual asks for in prose.
			if strings.Contains(script, "keygen keys.new") {
				l.copy(laptop, "keys.new/node", "alpha", "beta", "gamma")
			} else if strings.Contains(script, "rm keys/node/secret.alternate") {
				l.copy(l.machines["alpha"], "keys/node/.", "delta", "epsilon", "zeta")
			} else if strings.Contains(script, "keygen") {
				l.copy(laptop, "keys/node", "alpha", "beta", "gamma", "delta", "epsilon", "zeta")
			} else if strings.Contains(script, "cat > tomcast.env") {
				l.copy(l.machines["alpha"], "tomcast.env", "delta", "epsilon", "zeta")
			}
		}
	}
	testutil.RequireContains(t, transcript, "998\n999\n1000\n", "survives 2 more failures", "Node 4 is no longer a voter")
	for _, name := range []string{"delta", "epsilon", "zeta"} {
		laptop.run("cmp <(echo hello; seq 1000) <(tomcast tail --server " + name + ":8001)")
	}
	testutil.RequireContains(t, laptop.run("tomcast status"), "Voters   nodes 4, 5, 6\n")
}
