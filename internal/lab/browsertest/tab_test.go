// Package browsertest drives the lab and the live bank in Chromium. It is a separate module
// so that the product does not depend on chromedp.
//
// If SCREENSHOTS names a directory, the tests save screenshots there.
package browsertest

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tomcast/tomcast/internal/lab/web"
)

var (
	browser context.Context
	// buildDirectory holds the build outputs that the tests share.
	buildDirectory string
)

func TestMain(m *testing.M) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(2*time.Minute))
	allocator, cancelAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	defer cancelAllocator()
	var closeBrowser context.CancelFunc
	browser, closeBrowser = chromedp.NewContext(allocator)
	defer closeBrowser()
	if err := chromedp.Do(browser); err != nil {
		log.Fatalf("these tests need chromium or google-chrome on PATH: %v", err)
	}
	var err error
	buildDirectory, err = os.MkdirTemp("", "tomcast-browsertest-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(buildDirectory)
	m.Run()
}

type viewport struct{ width, height int64 }

var (
	projector = viewport{1280, 720}
	phone     = viewport{390, 740}
)

// tab is a browser tab with its own loopback server. Any console output fails
// the test, unless allowConsoleOutput is set.
type tab struct {
	t                  testing.TB
	ctx                context.Context
	server             *httptest.Server
	pageURL            string
	allowConsoleOutput bool
}

// newServerTab opens the page as "tomcast lab web" serves it.
func newServerTab(t *testing.T, size viewport) *tab { return newTab(t, web.Handler(), "/", size) }

func newTab(t *testing.T, handler http.Handler, pagePath string, size viewport) *tab {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	b := openTab(t, server.URL+pagePath, size, 5*time.Minute)
	b.server = server
	return b
}

// openTab opens a page. Every action fails once timeout has passed.
func openTab(t testing.TB, pageURL string, size viewport, timeout time.Duration) *tab {
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	t.Cleanup(cancel)
	b := &tab{t: t, ctx: ctx, pageURL: pageURL}

	console := chromedp.Console(ctx)
	t.Cleanup(func() {
		// A later test may get the same port, and so the same storage.
		evaluate[bool](b, `localStorage.clear(), console.log("end of test"), true`)
		for message, err := range console {
			if message.Text == "end of test" {
				return
			}
			if !b.allowConsoleOutput {
				t.Errorf("console: %v %v", message, err)
			}
		}
	})
	b.runActions(chromedp.EmulateViewport(size.width, size.height))
	b.openPage("")
	return b
}

func (b *tab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// waitUntil blocks until a JavaScript expression is true.
func (b *tab) waitUntil(expression string) {
	b.t.Helper()
	evaluate[bool](b, `new Promise(function check(resolve) { (%s) ? resolve(true) : setTimeout(check, 5, resolve); })`, expression)
}

// waitUntilIdle blocks until the page has drawn the result of every action and search.
func (b *tab) waitUntilIdle() {
	b.t.Helper()
	b.waitUntil(`document.body.ariaBusy === "false" && !document.querySelector("#search:not([hidden])")`)
}

func (b *tab) openPage(fragment string) {
	b.t.Helper()
	b.runActions(chromedp.Navigate("about:blank"), chromedp.Navigate(b.pageURL+fragment))
	b.waitUntilIdle()
}

// goBack presses the browser's Back button.
func (b *tab) goBack() {
	b.t.Helper()
	evaluate[bool](b, `new Promise((resolve) => { addEventListener("popstate", () => resolve(true)); history.back(); })`)
	b.waitUntilIdle()
}

// locateCenter scrolls an element into view, and returns its center in the viewport.
func (b *tab) locateCenter(selector string) (x, y float64) {
	b.t.Helper()
	point := evaluate[[]float64](b, `{
		const element = document.querySelector(%q);
		const getCenter = () => { const r = element.getBoundingClientRect(); return [r.left + r.width / 2, r.top + r.height / 2]; };
		if (element && !element.contains(document.elementFromPoint(...getCenter()))) element.scrollIntoView({block: "center"});
		element?.checkVisibility() ? getCenter() : []
	}`, selector)
	if len(point) == 0 {
		b.t.Fatalf("no visible element matches %s", selector)
	}
	return point[0], point[1]
}

func (b *tab) clickWithoutWaiting(selector string) {
	b.t.Helper()
	b.runActions(chromedp.MouseClickXY(b.locateCenter(selector)))
}

func (b *tab) click(selectors ...string) {
	b.t.Helper()
	for _, selector := range selectors {
		b.clickWithoutWaiting(selector)
		b.waitUntilIdle()
	}
}

// doubleClick lets the page redraw between the clicks, so the second lands on whatever is there then.
func (b *tab) doubleClick(selector string) {
	b.t.Helper()
	x, y := b.locateCenter(selector)
	for clickCount := 1; clickCount <= 2; clickCount++ {
		b.runActions(chromedp.MouseClickXY(x, y, chromedp.ClickCount(clickCount)))
		b.waitUntilIdle()
	}
}

// pressKeys presses the keys without a pause between them.
func (b *tab) pressKeys(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		b.runActions(chromedp.KeyEvent(key))
	}
	b.waitUntilIdle()
}

// tabTo presses Tab until the element has the focus.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	for range 80 {
		if evaluate[bool](b, `document.activeElement.matches(%q)`, selector) {
			return
		}
		b.runActions(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

// setValue fills in a field, or picks an option as the mouse does: the list takes
// the focus, and only a new value fires events. The DevTools protocol cannot click
// inside a native list.
func (b *tab) setValue(selector, value string) {
	b.t.Helper()
	evaluate[bool](b, `{
		const field = document.querySelector(%q), value = %q;
		field.focus();
		if (field.value !== value) {
			field.value = value;
			for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, {bubbles: true}));
		}
		true
	}`, selector, value)
	b.waitUntilIdle()
}

func (b *tab) getValue(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `document.querySelector(%q).value`, selector)
}

func (b *tab) runScenarioYAML(text string) {
	b.t.Helper()
	b.click("#edit")
	b.setValue("#yaml", text)
	b.click("#edit-form .primary")
}

// getText returns the text of all visible matches, with a space between text nodes.
func (b *tab) getText(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `{
		const getText = (n) => n.nodeType === Node.TEXT_NODE ? n.data : [...n.childNodes].map(getText).join(" ");
		[...document.querySelectorAll(%q)].filter((n) => n.checkVisibility()).map(getText).join(" ").replace(/\s+/g, " ").trim()
	}`, selector)
}

func (b *tab) assertContains(selector string, expectedParts ...string) {
	b.t.Helper()
	actual := b.getText(selector)
	for _, expected := range expectedParts {
		if !strings.Contains(actual, expected) {
			b.t.Fatalf("%s shows %q, expected it to contain %q", selector, actual, expected)
		}
	}
}

func (b *tab) assertOmits(selector, unexpected string) {
	b.t.Helper()
	if actual := b.getText(selector); strings.Contains(actual, unexpected) {
		b.t.Fatalf("%s shows %q, expected it to omit %q", selector, actual, unexpected)
	}
}

// assertInViewport checks that every visible match is completely on screen.
func (b *tab) assertInViewport(selector string) {
	b.t.Helper()
	outside := evaluate[[]string](b, `[...document.querySelectorAll(%q)].filter((element) => {
		const r = element.getBoundingClientRect();
		return r.top < 0 || r.left < 0 || r.bottom > innerHeight + 0.5 || r.right > innerWidth;
	}).map((element) => element.textContent.trim().slice(0, 40) + " ends at y=" + element.getBoundingClientRect().bottom)`, selector)
	if len(outside) > 0 {
		b.t.Errorf("at step %s, outside the viewport: %q", b.getText("#position"), outside)
	}
}

func (b *tab) assertNoHorizontalOverflow(selector string) {
	b.t.Helper()
	if evaluate[bool](b, `[...document.querySelectorAll(%q)].some((element) => element.scrollWidth > element.clientWidth)`, selector) {
		b.t.Errorf("the content of %s is wider than its box", selector)
	}
}

// saveScreenshots saves the viewport in the light and the dark color scheme.
func (b *tab) saveScreenshots(name string) {
	b.t.Helper()
	outputDirectory := os.Getenv("SCREENSHOTS")
	if outputDirectory == "" {
		return
	}
	evaluate[bool](b, `document.getAnimations().forEach((animation) => animation.cancel()), true`)
	for _, scheme := range []string{"dark", "light"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
			b.t.Fatal(err)
		}
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(filepath.Join(outputDirectory, name+"-"+scheme+".png"), png, 0o666)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

// formatChoiceSelector returns the selector of a step's button.
func formatChoiceSelector(step string) string { return fmt.Sprintf("#choices [data-step=%q]", step) }
