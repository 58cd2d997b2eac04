// Kv is a replicated key-value store over HTTP, to copy and extend. Run three:
//
//	kv -id 1 -dir data/1 -http 127.0.0.1:8001    (and the same with 2 and 3)
//	curl -X PUT -d blue 127.0.0.1:8001/colour
//	curl 127.0.0.1:8002/colour
//
// Its HTTP port requires no credentials, so keep that on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// Store is the replicated state.
type Store struct{ Values map[string][]byte }

// Write sets or deletes a key.
type Write struct {
	Key    string
	Value  []byte
	Delete bool
}

// Apply reports whether the key existed.
func (s *Store) Apply(w Write) (existed bool) {
	_, existed = s.Values[w.Key]
	if w.Delete {
		delete(s.Values, w.Key)
	} else {
		s.Values[w.Key] = w.Value
	}
	return existed
}

type server struct {
	*replica.Replica[Store, Write, bool]
}

func openServer(config tomcast.Config) (server, error) {
	r, err := replica.Open(config, &Store{Values: map[string][]byte{}})
	return server{r}, err
}

func (s server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var value []byte
	var found bool
	key := r.URL.Path
	// It makes a retry safe. The header's standard form is quoted.
	idempotencyKey := tomcast.Key{Name: strings.Trim(r.Header.Get("Idempotency-Key"), `"`)}
	switch r.Method {
	case http.MethodGet: // values are replaced, never changed, so one may outlive the read
		err = s.Read(ctx, func(s *Store) { value, found = s.Values[key] })
	case http.MethodPut, http.MethodDelete:
		found, err = s.SubmitOnce(ctx, idempotencyKey, Write{key, body, r.Method == http.MethodDelete})
	default:
		http.Error(w, "use GET, PUT or DELETE", http.StatusMethodNotAllowed)
		return
	}
	switch {
	case errors.Is(err, tomcast.ErrKeyConflict):
		http.Error(w, err.Error(), http.StatusConflict)
	case idempotencyKey.Name == "" && (errors.Is(err, tomcast.ErrOutcomeUnknown) || errors.Is(err, tomcast.ErrResultUnavailable)):
		// Proxies retry after 503, which could apply this write twice.
		http.Error(w, err.Error(), http.StatusGatewayTimeout)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case found:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(value)
	case r.Method == http.MethodPut:
		w.WriteHeader(http.StatusCreated)
	default:
		http.NotFound(w, r)
	}
}

func main() {
	id := flag.Uint("id", 0, "this node's index in -peers, from 1")
	peers := flag.String("peers", "127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003", "every node's address")
	dir := flag.String("dir", "", "data directory")
	httpAddress := flag.String("http", "127.0.0.1:8001", "address for clients")
	flag.Parse()

	config := tomcast.Config{ID: clock.ProcessID(*id), Dir: *dir, Peers: map[clock.ProcessID]string{}}
	config.Secret = []byte(os.Getenv("TOMCAST_SECRET")) // needed beyond loopback
	for i, peer := range strings.Split(*peers, ",") {
		config.Peers[clock.ProcessID(i+1)] = strings.TrimSpace(peer)
	}
	s, err := openServer(config)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		<-s.Node().Done()
		log.Fatal(s.Node().Err())
	}()
	httpServer := &http.Server{Addr: *httpAddress, Handler: s, ReadTimeout: time.Minute}
	log.Fatal(httpServer.ListenAndServe())
}
