package remote_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/replica/lock/remote"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
	"github.com/tomcast/tomcast/transport"
)

func Example() {
	// The server. "tomcast node" serves the same routes.
	node, err := lock.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "a"}, InMemory: true, Network: transport.NewMemory()})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	server := httptest.NewServer(remote.Handler(node.Node(), node.Service, admin.Options{}))
	defer server.Close()

	// The client. In production, list every node.
	locks, err := remote.Dial(remote.Config{Servers: []string{server.URL}, Owner: "report-job"})
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	err = locks.Do(context.Background(), "nightly-report", time.Minute, func(_ context.Context, guard lock.Guard) error {
		fmt.Println(guard.Name, "is held by", node.Info(guard.Name).Owner)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: nightly-report is held by report-job
}
