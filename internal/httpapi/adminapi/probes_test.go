package adminapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// blockedNode blocks in Status until resumed is closed.
type blockedNode struct {
	resumed   chan struct{}
	callCount atomic.Int32
}

func (n *blockedNode) Err() error { return nil }

func (n *blockedNode) Status() tomcast.Status {
	n.callCount.Add(1)
	<-n.resumed
	return tomcast.Status{Ready: true}
}

func TestProbes_FailWhileTheProtocolLoopIsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &blockedNode{resumed: make(chan struct{})}
		mux := http.NewServeMux()
		NewProbes(node).Mount(mux)
		probe := func(path string) string {
			w := httptest.NewRecorder()
			mux.ServeHTTP(w, httptest.NewRequest("GET", path, nil))
			return fmt.Sprint(w.Code, " ", w.Body)
		}
		for range 10 {
			testutil.AssertContains(t, probe("/healthz"), "503 ", `"code":"stalled"`)
			testutil.AssertContains(t, probe("/readyz"), "503 ", `"code":"stalled"`)
		}
		testutil.AssertEqual(t, "the number of outstanding Status calls", node.callCount.Load(), 1)

		close(node.resumed)
		synctest.Wait()
		testutil.AssertContains(t, probe("/healthz"), "200 ")
		testutil.AssertContains(t, probe("/readyz"), "200 ")
	})
}
