package locknode_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi/lockapi/locknode"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/internal/httpapi/messages"
	"github.com/tomcast/tomcast/internal/httpapi/server"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
)

func TestApp_SeparatesLocksFromMessages(t *testing.T) {
	check := testutil.Checker{TB: t}
	readBody := func(response *http.Response, err error) string {
		t.Helper()
		check.RequireNoError(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		check.RequireNoError(err)
		return string(body)
	}
	settings, err := (&flags.Node{ID: 1, Peers: "1=127.0.0.1:0", Dir: t.TempDir(), HTTP: "127.0.0.1:0", FailureTimeout: time.Second}).Settings()
	check.RequireNoError(err)
	startNode := func() (*server.Service, *remote.Client) {
		service, err := server.Start(settings, zap.NewNop(), messages.App(locknode.App))
		check.RequireNoError(err)
		t.Cleanup(func() { service.Close() })
		check.RequireNoError(service.Node.WaitReady(t.Context()))
		locks, err := remote.Dial(remote.Config{Servers: []string{service.Addr}})
		check.RequireNoError(err)
		t.Cleanup(locks.Close)
		return service, locks
	}

	service, locks := startNode()
	// A posted message with the bytes of a lock command must not acquire the lock.
	payload, _ := lock.Command{Op: lock.OpAcquire, Name: "x", ID: "id", TTL: lock.MaxTTL}.AppendBinary([]byte(logstate.CommandPrefix))
	readBody(http.Post("http://"+service.Addr+"/v1/messages", "", bytes.NewReader(payload)))
	_, err = locks.TryAcquire(t.Context(), "x", lock.MaxTTL)
	check.RequireNoError(err)
	check.RequireNoError(service.Node.Checkpoint(t.Context()))
	check.RequireNoError(service.Close())

	service, locks = startNode()
	_, err = locks.TryAcquire(t.Context(), "x", lock.MaxTTL)
	check.AssertErrorIs(err, lock.ErrBusy)
	lines := readBody(http.Get("http://" + service.Addr + "/v1/messages?after=0"))
	check.AssertEqual("the number of messages", strings.Count(lines, `"data"`), 1)
	check.AssertContains(readBody(http.Get("http://"+service.Addr+"/metrics")), `tomcast_lock_held{node="1"} 1`)
}
