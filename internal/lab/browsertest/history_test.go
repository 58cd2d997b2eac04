package browsertest

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

const studentScenario = `title: My own test
about: Notes that took an hour.
processes: 2
rule: bare-id
updates: [{name: a, by: P1}, {name: b, by: P1}, {name: c, by: P2}]
`

func TestHistory_BackRestoresReplacedScenario(t *testing.T) {
	b := newServerTab(t, projector)
	b.runScenarioYAML(studentScenario)
	b.pressKeys(kb.ArrowRight, kb.ArrowRight)
	b.setValue("#scenario", "crash")
	if !evaluate[bool](b, `navigation.canGoBack`) {
		t.Fatal("picking a scenario added no history entry")
	}
	b.goBack()
	b.assertContains("h1", "My own test")
	b.assertContains("#position", "2 of")
}

func TestHistory_OwnScenarioSurvivesLeavingThePage(t *testing.T) {
	b := newServerTab(t, projector)
	b.runScenarioYAML(studentScenario)
	b.openPage("")
	b.assertContains("h1", "Two sites")
	saved := evaluate[string](b, `[...document.querySelectorAll("#scenario option")].find((o) => o.text.includes("My own test"))?.value ?? ""`)
	if saved == "" {
		t.Fatal("the scenario list does not offer the student's scenario")
	}
	b.setValue("#scenario", saved)
	b.assertContains("#about", "Notes that took an hour.")
}

func TestEdit_DraftSurvivesEscapeAndReload(t *testing.T) {
	const draft = "processes: 2\n# unfinished"
	b := newServerTab(t, projector)
	b.click("#edit")
	b.setValue("#yaml", draft)
	b.pressKeys(kb.Escape)
	b.openPage("")
	b.click("#edit")
	if actual := b.getValue("#yaml"); actual != draft {
		t.Fatalf("the editor holds %q, expected the draft", actual)
	}
	b.click("#discard-draft")
	if actual := b.getValue("#yaml"); !strings.Contains(actual, "Two sites") {
		t.Errorf("after discarding the draft, the editor holds %q", actual)
	}
}

func TestSearch_KeepsStudentTextAndDropsStaleCaption(t *testing.T) {
	b := newServerTab(t, projector)
	b.runScenarioYAML(studentScenario)
	b.click("#explore")
	b.assertContains(".intro", "My own test", "Notes that took an hour.")
	b.assertContains("#notice", "shortest schedule that deadlocks")
	b.setValue("#rule", "held")
	b.pressKeys(kb.End)
	b.assertContains("#outcome", "Agreed")
	b.assertContains(".intro", "Variation on", "My own test", "Notes that took an hour.")
	b.assertOmits(".intro, #notice", "deadlocks")
}

func TestChoice_ReplacesUpdateIssuedByHand(t *testing.T) {
	b := newServerTab(t, projector)
	b.click("#P1 .issue", "#issue-form .primary")
	b.assertContains("#step-events", "issue o")
	b.click("#back", formatChoiceSelector("issue n"), "#last")
	b.assertOmits("#P1 .delivered", " o")
}

func TestReset_RestoresScenario(t *testing.T) {
	b := newServerTab(t, projector)
	for _, reset := range []func(){func() { b.setValue("#scenario", "two-sites") }, func() { b.click("#reset") }} {
		b.click("#P1 .issue", "#issue-form .primary")
		reset()
		b.assertContains("#position", "0 of 6")
	}
}
