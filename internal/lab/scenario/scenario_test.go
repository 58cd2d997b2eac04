package scenario

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/lab/rules"
)

const allKeysYAML = `title: "Déjà: \"vu\" #1"
about: 'null'
variation: true
processes: [서울, {name: "a, b", clock: 7}, {clock: 2}]
balance: $99.5
rule: post-dated
links: reorder
delay: 3
updates:
  - {name: "<script>", by: 서울, deposit: 0.05}
  - {name: "no", by: 2, interest: 0.25%, at: 4}
  - {name: 007, by: P3, manual: true}
delays: [{from: P1, to: P2, update: "<script>", ticks: 9}, {ticks: 2, to: P3}]
crashes: [{process: P3, at: 0}]
exclusions: [{process: P2, at: 6}]
view-change-after: 5
schedule: [issue <script>, P2 receives 서울/1, crash P3, change view, exclude P2]
`

func mustParse(t *testing.T, text string) *Scenario {
	t.Helper()
	s, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	return s
}

// normalize clears the fields that may differ between two parses of one scenario.
func normalize(s *Scenario) *Scenario {
	s.Rule = rules.Rule{Name: s.Rule.Name}
	for i := range s.Schedule {
		s.Schedule[i].Line = 0
	}
	return s
}

func TestParse_ReadsEveryKey(t *testing.T) {
	expected := &Scenario{
		Title: `Déjà: "vu" #1`, About: "null", Variation: true, Processes: []Process{{"서울", 0}, {"a, b", 7}, {"", 2}},
		Balance: 99_50, Rule: rules.Rule{Name: "post-dated"}, Reorder: true, Delay: 3,
		Updates: []Update{{Name: "<script>", By: 1, Deposit: 5}, {Name: "no", By: 2, At: 4, Interest: 25}, {Name: "007", By: 3, Manual: true}},
		Delays:  []Delay{{1, 2, "<script>", 9}, {To: 3, Ticks: 2}}, Crashes: []Fault{{3, 0}}, Exclusions: []Fault{{2, 6}}, ViewChangeAfter: 5,
		Schedule: []Step{
			{Action: ActionIssue, Update: "<script>"}, {Action: ActionReceive, Process: 2, From: 1, Number: 1},
			{Action: ActionCrash, Process: 3}, {Action: ActionChangeView}, {Action: ActionExclude, Process: 2},
		},
	}
	for form, text := range map[string]string{
		"plain":        allKeysYAML,
		"from Notepad": "\ufeff" + strings.ReplaceAll(allKeysYAML, "\n", "\r\n"),
		"written back": string(mustParse(t, allKeysYAML).YAML()),
	} {
		if actual := normalize(mustParse(t, text)); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s:\n got %+v\nexpected %+v", form, actual, expected)
		}
	}
}

func TestParse_ErrorsReportLineAndSuggestion(t *testing.T) {
	const validPrefix = "processes: [Oslo, Lima]\nupdates:\n  - {name: m, by: P1}\n"
	for _, test := range []struct{ text, expected string }{
		{"", "line 1: the scenario is empty"},
		{"processes: 2\n", `line 1: a scenario needs "updates"`},
		{"processes: 7\nupdates: []", "line 1: processes, unless a list of names, must be an integer from 1 to 6"},
		{"processes: [P2, P1]\nupdates: []", `this process is P1, so it cannot be named "P2"`},
		{validPrefix + "rul: held", `line 4: unknown key "rul"; did you mean "rule"?`},
		{validPrefix + "rule: postdated", `line 4: unknown rule "postdated"; did you mean "post-dated"?`},
		{validPrefix + "links: reordered", `did you mean "reorder"?`},
		{validPrefix + "rule: held\nrule: none", `line 5: "rule" is given twice`},
		{validPrefix + "  - {name: n, by: Olso}", `line 4: unknown process "Olso"; did you mean "Oslo"?`},
		{validPrefix + "  - {name: n, by: P2, interes: 1%}", `did you mean "interest"?`},
		{validPrefix + "  - {name: n, by: P2, interest: 0.01}", "line 4: interest must be a percentage"},
		{validPrefix + "  - {name: n, by: P2, deposit: 1,000}", "line 4: \"000\" is not a key; write numbers without commas"},
		{validPrefix + "  - {name: n, by: P2, deposit: 1.005}", "line 4: deposit must be dollars"},
		{validPrefix + "  - {name: n, by: P2, deposit: 1, interest: 1%}", "not both"},
		{validPrefix + "  - {name: m, by: P2}", `line 4: two updates are named "m"`},
		{validPrefix + `  - {name: "\e[2J", by: P2}`, "line 4: an update's name contains a control character"},
		{validPrefix + "  - {name: n}", `line 4: an update needs "by"`},
		{validPrefix + strings.Repeat("  - x\n", MaxUpdates), "line 19: too many updates"},
		{validPrefix + "delays: [{update: m, from: P2, ticks: 3}]", "line 4: this delay matches no message"},
		{validPrefix + "crashes: P1", "line 4: crashes must be a list"},
		{validPrefix + "schedule:\n  - isue m", `line 5: unknown step "isue m"; did you mean "issue m"?`},
		{validPrefix + "schedule:\n  - issue n", `line 5: unknown update "n"`},
		{"processes: 2\nupdates:\n\t- x", "line 3: indent with spaces"},
		{validPrefix + "---\n" + validPrefix, "a file holds one scenario"},
		{validPrefix + "about: " + strings.Repeat("x", MaxFileBytes), "at most 64 KiB"},
	} {
		if _, err := Parse([]byte(test.text)); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%.120q:\n got %v\nexpected %s", test.text, err, test.expected)
		}
	}
}

func TestParse_ExplainsPasteArtifacts(t *testing.T) {
	for text, expected := range map[string]string{
		"```yaml\nprocesses: 2\nupdates: []\n```": "line 1: remove the lines of ```",
		"processes:\u00a02\nupdates: []":          "line 1: this line has a no-break space",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %s", text, err, expected)
		}
	}
}

func TestParse_AcceptsDocsExamples(t *testing.T) {
	for _, page := range []string{"lab.md", "lab-reference.md"} {
		text, err := os.ReadFile("../../../docs/" + page)
		_, example, found := strings.Cut(string(text), "```yaml")
		if !found {
			t.Fatalf("%s has no example: %v", page, err)
		}
		example, _, _ = strings.Cut(example, "```")
		mustParse(t, example)
	}
}

func TestLoad_ResolvesNameFileAndLink(t *testing.T) {
	expected := mustParse(t, allKeysYAML)
	path := filepath.Join(t.TempDir(), "mine.yaml")
	if err := os.WriteFile(path, []byte(allKeysYAML), 0o666); err != nil {
		t.Fatal(err)
	}
	link := "http://127.0.0.1:7878/#run=" + expected.EncodeToken()
	for _, name := range []string{path, link + "&step=2"} {
		if actual, err := Load(name); err != nil || !bytes.Equal(actual.YAML(), expected.YAML()) {
			t.Errorf("Load(%q) = %+v, %v", name, actual, err)
		}
	}
	huge := Scenario{About: strings.Repeat("x", 1<<20)}
	for name, expectedError := range map[string]string{
		"two-site":                                    `did you mean "two-sites"?`,
		strings.TrimSuffix(path, ".yaml"):             `mine.yaml"?`,
		link[:len(link)-2]:                            "truncated",
		"http://localhost/#run=" + huge.EncodeToken(): "at most 64 KiB",
	} {
		if _, err := Load(name); err == nil || !strings.Contains(err.Error(), expectedError) {
			t.Errorf("Load(%.40q): got %v, expected %s", name, err, expectedError)
		}
	}
	if files, _ := fs.Glob(builtinFiles, "builtin/*"); len(files) != len(Names()) {
		t.Errorf("Names lists %d of %d files", len(Names()), len(files))
	}
}

func TestUpdateApply_RoundsHalfToEven(t *testing.T) {
	for _, test := range []struct {
		balance  Cents
		update   Update
		expected string
	}{
		{1100_00, Update{Interest: 1_00}, "$1,111"},
		{50, Update{Interest: 1_00}, "$0.50"},   // half a cent rounds to 0,
		{1_50, Update{Interest: 1_00}, "$1.52"}, // and one and a half to 2
		{51, Update{Interest: 1_00}, "$0.52"},
		{maxCents, Update{Deposit: 5}, "$1,000,000.05"},
		{maxCents << (MaxUpdates - 1), Update{Interest: maxRate}, "$65,536,000,000"},
	} {
		if actual := test.update.Apply(test.balance).String(); actual != test.expected {
			t.Errorf("%s on %v gives %s, expected %s", test.update.Effect(), test.balance, actual, test.expected)
		}
	}
}

// Every accepted scenario must round-trip through YAML, which shared links depend on.
func FuzzParse(f *testing.F) {
	f.Add(allKeysYAML)
	f.Add("processes: &a [*a]\nupdates: *a")
	for _, s := range Builtins() {
		f.Add(string(s.YAML()))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse([]byte(text)); err == nil {
			if reparsed := mustParse(t, string(s.YAML())); !reflect.DeepEqual(normalize(reparsed), normalize(s)) {
				t.Errorf("read %+v\nthen %+v", s, reparsed)
			}
		}
	})
}

func TestCaption_MarksChangedBuiltinAsVariation(t *testing.T) {
	s, err := LoadBuiltin("bare-id")
	if err != nil {
		t.Fatal(err)
	}
	original := string(s.YAML())
	for text, expected := range map[string]string{
		original:                       "Comparing bare IDs deadlocks",
		original + "variation: true\n": "Comparing bare IDs deadlocks",
		strings.Replace(original, "rule: bare-id", "rule: held", 1): "Variation on “Comparing bare IDs deadlocks”",
	} {
		if title, _ := mustParse(t, text).Caption(); title != expected {
			t.Errorf("title is %q, expected %q, for:\n%s", title, expected, text)
		}
	}
}
