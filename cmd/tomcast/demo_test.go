package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// If this variable is set, the test binary runs main, as do the sites that it starts.
const runMainVariable = "TOMCAST_TEST_DEMO"

func init() {
	if os.Getenv(runMainVariable) != "" {
		main()
		os.Exit(0)
	}
}

// newDemoCommand runs in an empty directory, which is also where temporary files go.
func newDemoCommand(t *testing.T, flags ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, append([]string{"demo"}, flags...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), runMainVariable+"=1", "TMPDIR="+cmd.Dir, "TMP="+cmd.Dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	t.Cleanup(func() {
		if leftovers, _ := os.ReadDir(cmd.Dir); len(leftovers) > 0 {
			t.Errorf("the demo left %v behind", leftovers)
		}
	})
	return cmd
}

func runDemo(t *testing.T, flags ...string) string {
	out, err := newDemoCommand(t, flags...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func assertDemoOutputMatches(t *testing.T, out string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("nothing matches %q in:\n%s", pattern, out)
		}
	}
}

func TestDemo_ShowsEachConditionAndOneBalance(t *testing.T) {
	out := runDemo(t)
	assertDemoOutputMatches(t, out, `deposits \$100 \(at \d+\.1\)`, `interest \(at \d+\.2\)`,
		"condition 1", "condition 2", "held, then condition 3", "3,000 mixed commands", "All three agree")
	if strings.Count(out, "deposit  $1,111.00") != 3 && strings.Count(out, "interest  $1,110.00") != 3 {
		t.Errorf("the sites do not show one balance:\n%s", out)
	}
}

func TestDemo_UnorderedBalancesDiffer(t *testing.T) {
	assertDemoOutputMatches(t, runDemo(t, "--unordered"), `San Francisco .* \$1,111.00`, `New York .* \$1,110.00`, "The sites disagree")
}

func TestDemo_JSONListsThreeProcesses(t *testing.T) {
	var report struct {
		Replicas []struct {
			ID, PID int
			Balance string
		}
	}
	out := runDemo(t, "--json")
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Replicas) != 3 {
		t.Fatalf("%v\n%s", err, out)
	}
	pids := map[int]bool{}
	for i, r := range report.Replicas {
		if r.ID != i+1 || r.PID == 0 || pids[r.PID] || r.Balance != report.Replicas[0].Balance || r.Balance != "1111.00" && r.Balance != "1110.00" {
			t.Errorf("got %s", out)
		}
		pids[r.PID] = true
	}
}

func TestDemo_ChaosCountsEachTransferOnce(t *testing.T) {
	assertDemoOutputMatches(t, runDemo(t, "--chaos"), `kill San Francisco +\d+ ms`, `freeze New York +\d+ ms`, `wipe Seoul +\d+ ms`,
		`\d +New York, Seoul\n`, `\d +San Francisco, Seoul\n`, `\d +San Francisco, New York\n`, `Each of [\d,]+ confirmed transfers .* counted once`)
}

func TestDemo_RejectsConflictingFlags(t *testing.T) {
	for _, flags := range []string{"--chaos --unordered", "--web --chaos", "--web --json", "--port 0"} {
		cmd := newDemoCommand(t, strings.Fields(flags)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != exitUsage {
			t.Errorf("%s: %v\n%s", flags, cmd.ProcessState, out)
		}
	}
}
