package render_test

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/lab/render"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

var update = flag.Bool("update", false, "rewrite the transcripts and the README's diagram")

func mustPlay(t *testing.T, s *scenario.Scenario, err error) *trace.Trace {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	run, err := simulation.Play(s)
	if err != nil {
		t.Fatal(err)
	}
	return run.Trace
}

func assertGoldenFile(t *testing.T, path, actual string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(actual), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	expected, err := os.ReadFile(path)
	if err != nil || strings.ReplaceAll(string(expected), "\r\n", "\n") != actual {
		t.Errorf("%s is out of date (%v). Run this test with -update, and read the change. It would now be:\n%s", path, err, actual)
	}
}

func TestFormatRun_MatchesGoldenFiles(t *testing.T) {
	for name, s := range scenario.Builtins() {
		assertGoldenFile(t, "testdata/"+name+".txt", render.FormatRun(mustPlay(t, s, nil)))
	}
}

func TestDrawDiagram_MatchesREADMEImage(t *testing.T) {
	s, err := scenario.LoadBuiltin("two-sites")
	assertGoldenFile(t, "../../../docs/img/two-sites.svg", render.DrawDiagram(mustPlay(t, s, err)))
}

func TestDrawDiagram_EscapesMarkup(t *testing.T) {
	s, err := scenario.Parse([]byte(`
title: '"><script>%d'
processes: ["<script>", "&amp;"]
updates: [{name: "<script>", by: P1}, {name: '"/><a b=''', by: P2}]`))
	run := mustPlay(t, s, err)
	for _, svg := range []string{render.DrawDiagram(run), render.DrawInteractiveDiagram(run)} {
		var texts []string
		for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			switch token := token.(type) {
			case xml.StartElement:
				if !slices.Contains([]string{"svg", "g", "rect", "path", "text", "title"}, token.Name.Local) {
					t.Errorf("a name made the element %s", token.Name.Local)
				}
			case xml.CharData:
				texts = append(texts, string(token))
			}
		}
		for _, expected := range []string{"<script>", "&amp;", "issue <script>", `deliver "/><a b='`} {
			if !slices.Contains(texts, expected) {
				t.Errorf("no text %q", expected)
			}
		}
	}
}

func TestFormatShiVizLog_HasConsistentVectorClocks(t *testing.T) {
	for name, s := range scenario.Builtins() {
		run := mustPlay(t, s, nil)
		pattern, log, _ := strings.Cut(render.FormatShiVizLog(run), "\n\n")
		if pattern != `(?<host>\S*) (?<clock>{.*})\n(?<event>.*)` {
			t.Fatalf("the first line is %q", pattern)
		}
		matches := regexp.MustCompile(pattern).FindAllStringSubmatch(log, -1)
		if len(matches) != len(run.Events) {
			t.Fatalf("%s: %d entries for %d events", name, len(matches), len(run.Events))
		}
		eventCounts := map[string]int{}
		for _, match := range matches {
			var vector map[string]int
			if err := json.Unmarshal([]byte(match[2]), &vector); err != nil {
				t.Fatal(err)
			}
			eventCounts[match[1]]++
			for host, n := range vector {
				if n > eventCounts[host] || vector[match[1]] != eventCounts[match[1]] {
					t.Errorf("%s: entry %q, when the counts are %v", name, match[0], eventCounts)
				}
			}
		}
		// P2's last receipt is P1's sixth event, which sends ack(n).
		if expected := fmt.Sprintf("P2 %s\n7.2 receive ack(n)\n", `{"P1":6,"P2":6}`); name == "two-sites" && !strings.Contains(log, expected) {
			t.Errorf("no entry %q in\n%s", expected, log)
		}
	}
}
