// Command sqlite is a replicated counter service that keeps its state in SQLite.
//
// Each message is applied in one transaction with its index, so whenever the
// process dies, delivery resumes exactly where the database stopped. If a
// recovery has lost messages that the database holds, or the database is from
// another group, the node stops with tomcast.ErrBeyondHistory: delete the
// database, and the log rebuilds it.
//
//	go run . -id 1    # and 2 and 3, in other terminals
//	curl -X POST localhost:8001/counters/visits
//	curl localhost:8002/counters/visits
//	tomcast status --server localhost:8003
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/admin"
)

const schema = `
	CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS applied;
	CREATE TABLE IF NOT EXISTS origin AS SELECT 0 AS bootstrapped_micros;`

type service struct {
	db   *sql.DB
	node *tomcast.Node
}

func openService(config tomcast.Config, file string) (*service, error) {
	// The database need not sync each commit: the log is synced, and replays what a power loss discards.
	db, err := sql.Open("sqlite", file+"?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s := &service{db: db}
	if err := s.openNode(config); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *service) openNode(config tomcast.Config) (err error) {
	if _, err := s.db.Exec(schema); err != nil {
		return err
	}
	var bootstrappedMicros int64
	if err := s.db.QueryRow(`SELECT applied, bootstrapped_micros FROM progress, origin`).Scan(&config.Applied, &bootstrappedMicros); err != nil {
		return err
	}
	if config.Applied > 0 && bootstrappedMicros > 0 {
		config.AppliedFrom = time.UnixMicro(bootstrappedMicros)
	}
	// A view precedes the first message, so the database never has messages without their origin.
	config.OnView = func(view tomcast.View) {
		if _, err := s.db.Exec(`UPDATE origin SET bootstrapped_micros = ?`, view.Bootstrapped.UnixMicro()); err != nil {
			panic(err)
		}
	}
	config.Deliver = func(m tomcast.Message) {
		if err := s.apply(m); err != nil {
			panic(err) // stops the node, not the process; skipping the message would fork the state
		}
	}
	s.node, err = tomcast.Open(config)
	return err
}

func (s *service) apply(m tomcast.Message) error {
	tx, err := s.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.Exec(`INSERT INTO counters VALUES (?, 1) ON CONFLICT DO UPDATE SET value = value + 1`, string(m.Payload)); err != nil {
		return err
	}
	if _, err := tx.Exec(`UPDATE progress SET applied = ?`, m.Index); err != nil {
		return err
	}
	return tx.Commit()
}

// handleCounter adds one on a POST, and reads on a GET. Either sees every earlier POST, at any node.
func (s *service) handleCounter(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
	defer cancel()
	var err error
	name := r.PathValue("name")
	value := 0
	if r.Method == http.MethodPost {
		_, err = s.node.Multicast(ctx, []byte(name))
	} else {
		err = s.node.Barrier(ctx)
	}
	if err == nil {
		err = s.db.QueryRow(`SELECT coalesce(max(value), 0) FROM counters WHERE name = ?`, name).Scan(&value)
	}
	switch {
	case err == nil:
		fmt.Fprintln(w, value)
	case r.Method == http.MethodPost && !errors.Is(err, tomcast.ErrNotSent):
		// It may have counted. Proxies retry after 503, which could count it twice.
		http.Error(w, err.Error(), http.StatusGatewayTimeout)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (s *service) newHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/counters/{name}", s.handleCounter)
	admin.Mount(mux, s.node, admin.Options{})
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *service) close() error { return errors.Join(s.node.Close(), s.db.Close()) }

func main() {
	id := flag.Uint("id", 1, "this node: 1, 2 or 3")
	flag.Parse()
	dir := fmt.Sprint("data/", *id)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		log.Fatal(err)
	}
	s, err := openService(tomcast.Config{
		ID: clock.ProcessID(*id), Dir: filepath.Join(dir, "log"),
		Peers: map[clock.ProcessID]string{1: "127.0.0.1:7001", 2: "127.0.0.1:7002", 3: "127.0.0.1:7003"},
	}, filepath.Join(dir, "counters.db"))
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(http.ListenAndServe(fmt.Sprint("127.0.0.1:", 8000+*id), s.newHandler())) }()
	<-s.node.Done()
	log.Fatal(errors.Join(s.node.Err(), s.close()))
}
