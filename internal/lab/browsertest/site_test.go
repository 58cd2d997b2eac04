package browsertest

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/tomcast/tomcast/internal/lab/scenario"
)

// sitePath is the subdirectory of the file server that holds the static site.
const sitePath = "/courses/week-3/"

func runInRepository(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir = "../../.."
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func getDocumentRoot() string { return filepath.Join(buildDirectory, "www") }

var buildSiteOnce = sync.OnceValue(func() error {
	return runInRepository("make", "lab-site", "LAB_SITE="+filepath.Join(getDocumentRoot(), sitePath))
})

var buildCommandOnce = sync.OnceValue(func() error {
	return runInRepository("go", "build", "-o", buildDirectory, "./cmd/tomcast")
})

// buildCommand returns the path of the tomcast command.
func buildCommand(t testing.TB) string {
	t.Helper()
	if err := buildCommandOnce(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(buildDirectory, "tomcast")
}

// newFileServer returns a plain file server that has the static site at sitePath.
func newFileServer(t *testing.T) http.Handler {
	t.Helper()
	if err := buildSiteOnce(); err != nil {
		t.Fatal(err)
	}
	return http.FileServer(http.Dir(getDocumentRoot()))
}

func newSiteTab(t *testing.T, size viewport) *tab { return newTab(t, newFileServer(t), sitePath, size) }

func TestSite_IsUnderThreeMegabytes(t *testing.T) {
	newFileServer(t)
	var totalBytes int64
	err := filepath.Walk(getDocumentRoot(), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			totalBytes += info.Size()
		}
		return err
	})
	t.Logf("the site takes %d bytes", totalBytes)
	if err != nil || totalBytes >= 3_000_000 {
		t.Errorf("%d bytes, %v; expected under 3 MB", totalBytes, err)
	}
}

func TestSite_MatchesLabRunForEveryBuiltin(t *testing.T) {
	command := buildCommand(t)
	b := newSiteTab(t, projector)
	for _, name := range scenario.Names() {
		svgPath := filepath.Join(t.TempDir(), "run.svg")
		traceJSON, err := exec.Command(command, "lab", "run", name, "--json", "--svg", svgPath).Output()
		if err != nil {
			t.Fatal(err)
		}
		svg, err := os.ReadFile(svgPath)
		if err != nil {
			t.Fatal(err)
		}
		var expectedTrace map[string]any
		if err := json.Unmarshal(traceJSON, &expectedTrace); err != nil {
			t.Fatal(err)
		}

		b.setValue("#scenario", name)
		shown := evaluate[map[string]any](b, `import("./session.js").then((session) => session.run)`)
		if !reflect.DeepEqual(shown["trace"], expectedTrace) || shown["downloadSVG"] != string(svg) {
			t.Errorf("%s: the page's trace or diagram differs from the command's", name)
		}
	}
}

func TestSite_MouseOnly(t *testing.T) {
	b := newSiteTab(t, projector)
	b.click(formatChoiceSelector("issue n"), formatChoiceSelector("P1 receives P2/1"), "#last")
	b.assertContains("#P1", "$1,110")

	b.click("#share")
	link := b.getValue("#link")
	b.click("#copy")
	b.waitUntil(`document.querySelector("#copy").textContent !== "Copy"`)
	b.assertContains("#copy", "Copied")
	b.click("#share-dialog .close", "#reset", "#last")
	b.assertContains("#P1", "$1,111")
	b.click("#P2 .exclude")
	b.assertContains("#refusal", "not a majority")
	b.click("#explore")
	b.assertContains("#notice", "Sound")

	fragment, isSiteLink := strings.CutPrefix(link, b.pageURL)
	if !isSiteLink {
		t.Fatalf("the link %s is outside %s", link, b.pageURL)
	}
	other := newSiteTab(t, phone)
	other.openPage(fragment)
	other.assertContains("#P1", "$1,110")
}

func TestSite_KeyboardOnly(t *testing.T) {
	b := newSiteTab(t, projector)
	// Down opens the list, Down and Enter pick the next scenario, and End follows at once.
	b.tabTo("#scenario")
	b.pressKeys(kb.ArrowDown)
	b.waitUntil(`document.querySelector("#scenario").matches(":open")`)
	b.assertContains("h1", "Two sites")
	b.pressKeys(kb.ArrowDown, kb.Enter)
	b.waitUntil(`document.activeElement.id === "next"`)
	b.pressKeys(kb.End, kb.ArrowDown)
	b.assertContains("h1", "Three sites")
	b.assertContains("#outcome", "Agreed")

	// The playback keys also work while a closed list has the focus.
	b.tabTo("#scenario")
	b.pressKeys(kb.Home, "3", "1")
	b.assertContains("#position", "2 of")
	b.assertContains("#step-events", "P1: issue m")

	b.tabTo("#P3 .exclude")
	b.pressKeys(kb.Enter)
	b.assertContains("#P3", "follows P1")
	b.tabTo("#P3 .issue")
	b.pressKeys(kb.Enter)
	b.pressKeys(kb.Enter)
	b.assertContains("#step-events", "P3: send forward(p)")
	b.pressKeys(kb.End)
	b.assertContains("#outcome", "Agreed")

	b.tabTo("#edit")
	b.pressKeys(kb.Enter)
	b.pressKeys(kb.Escape)
	b.tabTo("#reset")
	b.pressKeys(" ")
	b.assertContains("#position", "0 of")
	b.assertOmits("h1", "Variation")
}

func TestSite_SearchShowsProgressAndCancels(t *testing.T) {
	testSearchProgressAndCancel(newSiteTab(t, projector))
}

func TestSite_LoadsIfHostSetsContentEncoding(t *testing.T) {
	files := newFileServer(t)
	b := newTab(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".gz") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		files.ServeHTTP(w, r)
	}), sitePath, projector)
	b.assertContains("h1", "Two sites")
}

func TestSite_ReportsMissingModule(t *testing.T) {
	files := newFileServer(t)
	b := newTab(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".gz") {
			http.NotFound(w, r)
			return
		}
		files.ServeHTTP(w, r)
	}), sitePath, projector)
	b.allowConsoleOutput = true // the browser logs the failed request
	b.click("#next")
	b.assertContains("#notice", "lab.wasm.gz", "404")
}
