package admin_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
)

// The routes are served under /admin, so the commands take --server 127.0.0.1:PORT/admin.
func ExampleHandler() {
	node, err := tomcast.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "127.0.0.1:0"}, InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	mux := http.NewServeMux()
	mux.Handle("/admin/", http.StripPrefix("/admin", admin.Handler(node, admin.Options{})))
	server := httptest.NewServer(mux)
	defer server.Close()

	response, err := http.Get(server.URL + "/admin/healthz")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output: 200 OK
}

// The token protects only the routes that Mount adds, and not the probes among them.
func ExampleMount() {
	node, err := tomcast.Open(tomcast.Config{ID: 1, Peers: map[clock.ProcessID]string{1: "127.0.0.1:0"}, InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	admin.Mount(mux, node, admin.Options{Token: "read this from a file"})

	for _, path := range []string{"/hello", "/healthz", "/v1/status"} {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest("GET", path, nil))
		fmt.Println(path, response.Code)
	}
	// Output:
	// /hello 200
	// /healthz 200
	// /v1/status 401
}
