package browsertest

import (
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestKeys_WorkAfterPickingFromList(t *testing.T) {
	b := newServerTab(t, projector)
	for _, key := range []string{kb.End, kb.Home, kb.ArrowDown, "p"} {
		b.setValue("#scenario", "two-sites")
		b.setValue("#scenario", "three-sites")
		b.pressKeys(key)
		b.assertContains("h1", "Three sites")
		if key == kb.End {
			b.assertContains("#outcome", "Agreed")
		}
	}
	if b.getValue("#slider") == "0" {
		t.Error("P did not start playback")
	}
}

func TestDoubleClick_TakesOneStep(t *testing.T) {
	b := newServerTab(t, projector)
	b.doubleClick(formatChoiceSelector("issue m"))
	b.assertContains("#position", "1 of")
	b.click("#P1 .issue")
	b.doubleClick("#issue-form .primary")
	b.assertContains("#position", "2 of")

	// Both clicks arrive before the first has been answered.
	evaluate[bool](b, `{ const button = document.querySelector("#P2 .crash"); button.click(); button.click(); true }`)
	b.waitUntilIdle()
	b.assertContains("#position", "3 of")
	b.assertOmits("#notice", "crashed")
}

func TestIssue_RejectsPercentageAsDeposit(t *testing.T) {
	b := newServerTab(t, projector)
	b.click("#P1 .issue")
	b.setValue("#issue-amount", "10%")
	b.click("#issue-form .primary")
	b.assertContains("#issue-form .error", "deposit must be dollars", `"10%"`)
	b.setValue("#issue-kind", "interest")
	b.click("#issue-form .primary")
	b.assertContains("#step-events", "add 10% interest")
}

func TestDiagram_EveryMarkedArrowIsClickable(t *testing.T) {
	b := newServerTab(t, projector)
	// In the scenario's own run, the second copy of o is lost in the crash.
	for index, expected := range []string{"P1: receive o", "P2: receive o"} {
		b.setValue("#scenario", "crash")
		b.click("#first", "#next")
		point := evaluate[[]float64](b, `{
			const wire = document.querySelectorAll(".message.receivable .wire")[%d];
			const point = wire.getPointAtLength(wire.getTotalLength() * 0.9).matrixTransform(wire.getScreenCTM());
			[point.x, point.y]
		}`, index)
		b.runActions(chromedp.MouseClickXY(point[0], point[1]))
		b.waitUntilIdle()
		b.assertContains("#step-events", expected)
	}
}

func TestSearch_CoversCrashAddedByHand(t *testing.T) {
	b := newServerTab(t, projector)
	b.click("#next", "#P2 .crash", "#last")
	b.assertContains("#outcome", "Stalled")
	b.click("#explore")
	b.assertContains("#notice", "stalls")
}

const largeScenario = "processes: 4\nlinks: reorder\nupdates: [{name: a, by: 1}, {name: b, by: 2}, {name: c, by: 3}, {name: d, by: 4}]\n"

// testSearchProgressAndCancel is run against both backends.
func testSearchProgressAndCancel(b *tab) {
	b.runScenarioYAML(largeScenario)
	// The observer acts on the first progress report, so the test does not race the search.
	observed := evaluate[string](b, `new Promise((resolve) => {
		const find = (id) => document.getElementById(id);
		if (!find("search")) return resolve("no progress display");
		new MutationObserver((_, observer) => {
			if (!find("search-progress").value) return;
			observer.disconnect();
			const text = find("search").textContent + (find("explore").ariaDisabled === "true" ? " (disabled)" : "");
			find("cancel-search").click();
			resolve(text);
		}).observe(find("search"), {attributes: true, subtree: true});
		find("explore").click();
		find("explore").click();
	})`)
	if !searchProgressPattern.MatchString(observed) {
		b.t.Fatalf("during the search the page showed %q", observed)
	}
	b.waitUntilIdle()
	b.assertContains("#notice", "canceled")
	b.setValue("#scenario", "bare-id")
	b.click("#explore")
	b.assertContains("#notice", "shortest schedule that deadlocks")
}

var searchProgressPattern = regexp.MustCompile(`(?s)[1-9][\d,]* of at most 200,000 states.*\(disabled\)`)

func TestSearch_ShowsProgressAndCancels(t *testing.T) {
	testSearchProgressAndCancel(newServerTab(t, projector))
}
