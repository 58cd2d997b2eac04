package grade

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/lab/render"
)

func newOptions(command ...string) Options {
	return Options{Command: command, Level: 3, Seed: 1, Runs: 12, Timeout: time.Minute}
}

func mustGrade(t *testing.T, options Options) *Report {
	t.Helper()
	report, err := Grade(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func flattenReport(r *Report) string { return strings.Join(strings.Fields(r.String()), " ") }

// writePythonProgram returns a command that runs the given program.
func writePythonProgram(t *testing.T, source string) []string {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	path := filepath.Join(t.TempDir(), "process.py")
	if err := os.WriteFile(path, []byte(source), 0o666); err != nil {
		t.Fatal(err)
	}
	return []string{"python3", path}
}

// mutateSolution returns a command for the Python model solution, after applying
// replacements, which are pairs of old and new text.
func mutateSolution(t *testing.T, replacements ...string) []string {
	t.Helper()
	data, err := os.ReadFile("testdata/process.py")
	if err != nil {
		t.Fatal(err)
	}
	source := strings.ReplaceAll(string(data), "\r\n", "\n")
	for i := 0; i < len(replacements); i += 2 {
		if strings.Count(source, replacements[i]) != 1 {
			t.Fatalf("the solution does not have %q exactly once", replacements[i])
		}
		source = strings.Replace(source, replacements[i], replacements[i+1], 1)
	}
	return writePythonProgram(t, source)
}

func TestGrade_PassesCorrectSolutions(t *testing.T) {
	for name, command := range map[string]func(*testing.T) []string{
		"Go":     func(*testing.T) []string { return []string{"go", "run", "testdata/process.go"} },
		"Python": func(t *testing.T) []string { return mutateSolution(t) },
		"with Windows line ends, and messages to itself": func(t *testing.T) []string {
			return mutateSolution(t, "flush=True", `end="\r\n", flush=True`, " if p != self.id]", ` if p != self.id or message["kind"] == "ack"]`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if report := mustGrade(t, newOptions(command(t)...)); !report.Passed || report.LevelPassed != 3 {
				t.Error(report)
			}
		})
	}
}

const (
	mayAckExpression = "all(entry <= own for own in self.queue if own[1] == self.id)"
	sequencerMethods = `    def issue(self, update):
        self.clock += 1
        stamp = self.clock
        self.route("update", update)
        return stamp

    def receive(self, sender, message):
        self.clock = max(self.clock, message["clock"]) + 1
        if sender == 1:
            self.delivered.append(message["update"])
        elif self.id == 1:
            self.route("update", message["update"])

    def route(self, kind, update):
        self.multicast(kind=kind, update=update)
        if self.id == 1:
            self.delivered.append(update)

    def may_ack(`
)

var bareIDMutation = []string{mayAckExpression, "all(self.id >= entry[1] for own in self.queue if own[1] == self.id)"}

func TestGrade_DiagnosesTypicalMistakes(t *testing.T) {
	for name, test := range map[string]struct {
		mutation     []string
		level        int // at which it fails
		check        Check
		expectedText string
	}{
		"bare IDs":           {bareIDMutation, 2, Completeness, "bare-ID mistake"},
		"always acks":        {[]string{mayAckExpression, "True"}, 3, TimestampOrder, "that ack overtook"},
		"queue sorted by ID": {[]string{mayAckExpression, "True", "sort()", "sort(key=lambda e: (e[1], e[0]))"}, 2, TimestampOrder, "Sort the queue"},
		"no condition 3": {[]string{
			"and self.may_ack(entry):", "and entry not in self.asked and (self.asked.append(entry) or self.may_ack(entry)):",
			"self.id = process_id", "self.id = process_id; self.asked = []",
		}, 1, Completeness, "condition 3"},
		"drops early acks":         {[]string{"        else:\n            self.acks", "        elif any(e[2] == message['update'] for e in self.queue):\n            self.acks"}, 1, Completeness, "Keep such an ack"},
		"crashes on early acks":    {[]string{"        else:\n            self.acks", "        else:\n            [e[2] for e in self.queue].index(message['update']); self.acks"}, 1, Crash, "Keep such an ack"},
		"update stands for an ack": {[]string{`sender, message["update"]))`, `sender, message["update"])); self.acks[message["update"]].add(sender)`}, 3, TimestampOrder, "issuer's ack"},
		"issuer sends no ack":      {[]string{"self.id, update))", "self.id, update)); self.acks[update].add(self.id)"}, 1, Completeness, "ack of its own"},
		"clock ignores receipt":    {[]string{`max(self.clock, message["clock"]) + 1`, "self.clock + 1"}, 1, ClockRule, "max(own, received) + 1"},
		"delivers twice":           {[]string{"self.delivered.append(self.queue.pop(0)[2])", "self.delivered += [self.queue.pop(0)[2]] * 2"}, 1, Duplicate, "twice"},
		"acks its acks":            {[]string{".add(sender)", `.add(sender); self.multicast(kind="ack", update=message["update"])`}, 1, Runaway, "never acknowledge an ack"},
		"central sequencer":        {[]string{"    def may_ack(", sequencerMethods}, 1, TimestampOrder, "before the earlier"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := mustGrade(t, newOptions(mutateSolution(t, test.mutation...)...))
			failure := report.Failure
			if report.Passed || report.LevelPassed != test.level-1 || failure.Check != test.check || !strings.Contains(failure.Problem+failure.Hint, test.expectedText) {
				t.Fatalf("expected %s at level %d, saying %q; got\n%v", test.check, test.level, test.expectedText, report)
			}
			if !strings.Contains(report.String(), "1. P") || !strings.Contains(render.DrawDiagram(failure.Trace), ">issue ") {
				t.Errorf("no schedule or no diagram:\n%v", report)
			}
		})
	}
}

func TestGrade_FailureIsShortAndRepeatable(t *testing.T) {
	t.Parallel()
	options := newOptions(mutateSolution(t, bareIDMutation[0], bareIDMutation[1], "return stamp", "print(update, stamp, file=sys.stderr); return stamp")...)
	first, second := mustGrade(t, options), mustGrade(t, options)
	if !reflect.DeepEqual(first, second) {
		t.Errorf("one seed gave\n%v\nand then\n%v", first, second)
	}
	// Two issues, and the two updates and three acks that are sent.
	if n := len(first.Failure.Trace.Schedule); n > 7 {
		t.Errorf("a schedule of %d steps:\n%v", n, first)
	}
	if expected := "ended with:\n  P1: m 5\n  P2: n 1\n\n"; !strings.Contains(first.String(), expected) {
		t.Errorf("the debugging output of that run alone is %q; got\n%v", expected, first)
	}
}

func TestWriteStarter_RunsAndFailsAgreement(t *testing.T) {
	for name, runner := range map[string][]string{"process.go": {"go", "run"}, "process.py": {"python3"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(runner[0]); err != nil {
				t.Skip(err)
			}
			dir := filepath.Join(t.TempDir(), "new")
			path, err := WriteStarter(dir, name)
			if err != nil {
				t.Fatal(err)
			}
			if report := mustGrade(t, newOptions(append(runner, path)...)); report.Passed || report.Failure.Check != Agreement {
				t.Error(report)
			}
			if _, err := WriteStarter(dir, name); err == nil {
				t.Error("a student's file was replaced")
			}
		})
	}
}

func TestGrade_ExplainsProgramFailures(t *testing.T) {
	const readLine = "import sys\nsys.stdin.readline()\n"
	for name, test := range map[string]struct {
		source       string
		check        Check
		expectedText string
	}{
		"never replies":       {readLine + "sys.stdin.read()", Hang, "flush standard output"},
		"crashes":             {readLine + "{}['oops']", Crash, "KeyError: 'oops'"},
		"exits":               {"", Crash, "exit status 0"},
		"prints debug output": {readLine + `print("got \x1b[2J a line")`, Protocol, "it wrote: got \ufffd[2J a line"},
		"writes a long line":  {readLine + "print('x' * 100000)", Protocol, "more than 64 KiB"},
		"replies twice":       {readLine + `print('{"seq": 1, "clock": 0}\n' * 2)`, Protocol, "exactly one line"},
		"wrong JSON type":     {readLine + `print('{"seq": 1, "clock": "0"}')`, Protocol, `"clock" cannot be a JSON string`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := newOptions(writePythonProgram(t, test.source)...)
			if test.check == Hang {
				options.Timeout = 20 * time.Millisecond
			}
			if report := mustGrade(t, options); report.Passed || report.Failure.Check != test.check || !strings.Contains(flattenReport(report), test.expectedText) {
				t.Errorf("expected %s, saying %q; got\n%v", test.check, test.expectedText, report)
			}
		})
	}
}

func TestGrade_MissingCommand(t *testing.T) {
	if _, err := Grade(context.Background(), newOptions(filepath.Join(t.TempDir(), "none"))); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
