package browsertest

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestPlayback_StepsThroughTwoSites(t *testing.T) {
	b := newServerTab(t, projector)
	b.assertContains("h1", "Two sites")
	b.click("#next")
	b.assertContains("#step-events", "1.1 P1: issue m", "2.1 P1: send m")
	b.pressKeys(kb.ArrowRight, kb.ArrowRight)
	b.assertContains("#step-events", "4.2 P2: send ack(m)", "condition 2")
	b.assertContains("#clauses .used", "condition 2")
	b.pressKeys(kb.ArrowRight)
	b.assertContains("#step-events", "3.1 P1: receive n", "ack(n) held")
	b.assertContains("#P1", "Clock 3", "m 1.1 ✓ condition 1 –", "n 1.2 held ✓", "m waits: P2's ack is on its way.")
	b.assertContains("#P2", "Clock 4", "$1,100", "n waits: P1 holds its ack until its own m(1.1) is delivered.")
	if actual := b.getText("#diagram .event:not(.future) .reading"); actual != "1.1 2.1 1.2 2.2 3.2 4.2 3.1" {
		t.Errorf("the diagram shows the clock values %s", actual)
	}

	b.pressKeys(kb.End)
	b.assertContains("#outcome", "Agreed")
	b.assertContains("#P1", "Clock 6 Balance $1,111 Delivered m n")
	b.assertContains("#P2", "Clock 7 Balance $1,111 Delivered m n")
	b.click("#back")
	b.assertContains("#P2", "Clock 4 Balance $1,100")
	if actual := b.getText("#outcome"); actual != "" {
		t.Errorf("the outcome %q shows before the end", actual)
	}
	b.pressKeys(kb.Home)
	b.assertContains("#P1", "Clock 0 Balance $1,000")

	if !evaluate[bool](b, `performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`) {
		t.Error("the page asked for something from outside")
	}
}

func TestPlayback_PlaysToLastStep(t *testing.T) {
	b := newServerTab(t, projector)
	b.pressKeys(kb.End, kb.ArrowLeft, kb.ArrowLeft, "p")
	b.waitUntil(`!document.querySelector("#outcome").hidden`)
	b.assertContains("#play", "Play")
}

func TestShare_LinkHoldsChosenSteps(t *testing.T) {
	const overtake = `#choices [data-step="P2 receives P1/2"]`
	b := newServerTab(t, projector)
	b.setValue("#rule", "always")
	b.pressKeys("1", "1")
	b.click(`#choices [data-step="P1 receives P2/1"]`)
	b.assertContains(overtake+":disabled", "behind m on an ordered link")
	b.setValue("#links", "reorder")
	b.click(overtake)
	b.assertContains("#P2", "$1,010 Delivered n")

	b.click("#share")
	link := b.getValue("#link")
	b.pressKeys(kb.Escape)

	b.click("#back")
	b.assertContains("#P2", "$1,000 Delivered –")
	b.click(`#choices [data-step="P2 receives P1/1"]`)
	b.pressKeys(kb.End)
	b.assertContains("#outcome", "Agreed")

	// Another student, whose server has seen none of this.
	other := newServerTab(t, projector)
	other.openPage(link[strings.Index(link, "#"):])
	other.assertContains("#position", "4 of 6")
	other.assertContains("#P2", "$1,010 Delivered n")
	other.pressKeys(kb.End)
	other.assertContains("#outcome", "Diverged")

	other.openPage(link[strings.Index(link, "#") : len(link)-30])
	other.assertContains("#notice", "truncated")
	other.click("#share")
	other.setValue("#pasted", link)
	other.click("#pasted + button")
	other.assertContains("#P2", "$1,010 Delivered n")
}

func TestCrash_ViewChangeResumesDelivery(t *testing.T) {
	b := newServerTab(t, projector)
	b.setValue("#scenario", "three-sites")
	b.pressKeys("1", "1", "1", "1", "1")
	b.click(`#choices [data-step="P1 receives P3/1"]`) // so only P1 will have o
	b.click("#P3 .crash")
	b.pressKeys(kb.End)
	b.assertContains("#outcome", "Stalled")
	b.assertContains("#P2 .waiting", "P3 has crashed")
	b.click(`#choices [data-step="change view"]`)
	b.assertContains("#outcome", "Agreed")
	b.assertContains("#P2", "Delivered m n o")
	b.assertOmits("#P3 thead", "P1") // it is outside the view
}

func TestEdit_ReportsErrorsAndSearches(t *testing.T) {
	b := newServerTab(t, projector)
	b.click("#edit")
	const updates = "updates: [{name: a, by: P1}, {name: b, by: P1}, {name: c, by: P2}]\n"
	b.setValue("#yaml", "processes: 2\nrule: bare-di\n"+updates)
	b.click("#edit-form .primary")
	b.assertContains("#edit-form .error", "line 2", `did you mean "bare-id"`)
	b.setValue("#yaml", "processes: 2\nrule: bare-id\n"+updates)
	b.click("#edit-form .primary")
	b.click("#explore")
	b.assertContains("#outcome", "Deadlock")
	b.setValue("#rule", "held")
	b.click("#explore")
	b.assertContains("#notice", "Sound")
}

func TestOutcome_ShowsDivergenceImmediately(t *testing.T) {
	b := newServerTab(t, projector)
	b.setValue("#scenario", "three-sites")
	b.setValue("#rule", "none")
	b.click("#next")
	b.click("#next")
	b.assertContains("#position", "2 of 9")
	b.assertContains("#outcome", "Diverged: P1 delivered m where P2 delivered n.")
}

func TestNames_MarkupStaysText(t *testing.T) {
	b := newServerTab(t, projector)
	for _, name := range []string{"<script>", `"><img src=x onerror=a>`} {
		b.click("#P1 .issue")
		b.setValue("#issue-name", name)
		b.click("#issue-form .primary")
		for _, selector := range []string{"#P1 .queue", "#step-events", "#choices"} {
			b.assertContains(selector, name)
		}
		b.assertContains("#diagram .labels", "issue "+name)
	}
	if elementCount := evaluate[int](b, `document.querySelectorAll("main script, main img").length`); elementCount != 0 {
		t.Errorf("names made %d elements", elementCount)
	}
}
