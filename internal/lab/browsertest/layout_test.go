package browsertest

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestProjector_EveryStepIsVisibleAndLegible(t *testing.T) {
	const minTextPixels = 13
	b := newServerTab(t, projector)
	for _, name := range []string{"two-sites", "three-sites", "view-change", "slow-follower"} {
		b.setValue("#scenario", name)
		for step := range evaluate[int](b, `Number(document.querySelector("#slider").max) + 1`) {
			b.assertInViewport("#diagram, .process, #step-events, #outcome, .transport, #choices .planned")
			b.assertNoHorizontalOverflow(".queue")
			if step == 8 {
				b.saveScreenshots("projector-" + name)
			}
			b.pressKeys(kb.ArrowRight)
		}
		b.saveScreenshots("projector-" + name + "-end")
		smallest := evaluate[float64](b, `Math.min(...[...document.querySelectorAll("#diagram text")].map(
			(text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))`)
		if smallest < minTextPixels {
			t.Errorf("%s: the smallest diagram text is %.1f px, expected at least %d", name, smallest, minTextPixels)
		}
		if t.Failed() {
			return
		}
	}
}

func TestPhone_LatestEventIsVisible(t *testing.T) {
	b := newServerTab(t, phone)
	b.setValue("#scenario", "three-sites")
	for range 8 {
		b.click("#next")
	}
	b.saveScreenshots("phone")
	b.assertNoHorizontalOverflow("html, .queue")
	b.assertInViewport(".event.now:not(:has(~ .event.now))")
}

func TestPhone_CrashResultAndErrorAreVisible(t *testing.T) {
	b := newServerTab(t, phone)
	b.allowConsoleOutput = true // the browser logs the failed request
	b.setValue("#scenario", "three-sites")
	b.click("#next", "#P3 .crash")
	b.assertContains("#step-summary", "P3 crashes")
	b.assertInViewport("#step-summary")
	b.click("#last")
	b.assertContains("#outcome", "Stalled")
	b.assertInViewport("#outcome")

	b.server.Close()
	b.click("#P2 .crash")
	b.assertContains("#notice", "tomcast lab web")
	b.assertInViewport("#notice")
	b.saveScreenshots("phone-error")
}

func TestViewChange_RefusalIsProminent(t *testing.T) {
	b := newServerTab(t, projector)
	b.click("#last", "#P2 .crash", formatChoiceSelector("change view"))
	b.assertContains("#refusal", "View change refused", "1 of 2 is not a majority")
	b.assertInViewport("#refusal")
	b.saveScreenshots("refusal")
}

func TestSixProcesses_LongNamesFit(t *testing.T) {
	text := "processes:\n"
	for i := range 6 {
		text += fmt.Sprintf("  - Llanfairpwllgwyngyll %d\n", i)
	}
	text += "updates: [{name: quarterly-interest-run-1, by: 1, interest: 1%}, {name: b, by: 6}]\n"
	for name, size := range map[string]viewport{"projector": projector, "phone": phone} {
		t.Run(name, func(t *testing.T) {
			b := newServerTab(t, size)
			b.runScenarioYAML(text)
			b.pressKeys("1", "1", "1", "1", "1", "1", "1", "1")
			b.assertNoHorizontalOverflow("html, .process, .queue")
			if evaluate[bool](b, `document.querySelector("#diagram .backing").getBoundingClientRect().width > innerWidth / 3`) {
				t.Error("the process names cover more than a third of the diagram")
			}
			b.locateCenter("#P1 .queue")
			b.saveScreenshots("six-processes-" + name)
		})
	}
}
