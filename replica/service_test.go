package replica_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/replica/replicatest"
	"github.com/tomcast/tomcast/tomcast"
)

// sessionStore is the state machine of the tests of services and timers.
type sessionStore struct {
	Users    replica.OrderedMap[string, string] // by token
	Expiries replica.Timers[string]
	// ExpiredAt records when the timer removed each session.
	ExpiredAt replica.OrderedMap[string, time.Time]
}

type login struct {
	Token, User string
	TTL         time.Duration
}

var (
	errTokenInUse = errors.New("the token is in use")
	errNoSession  = errors.New("no such session")

	sessionCommands replica.CommandSet[sessionStore]
	loginCommand    = sessionCommands.Define("login", (*sessionStore).addSession)
	logoutCommand   = sessionCommands.Define("logout", (*sessionStore).removeSession)
)

func (s *sessionStore) addSession(info replica.CommandInfo, l login) (expiry time.Time, err error) {
	expiry, exists := s.Expiries.Get(l.Token)
	if exists {
		return expiry, fmt.Errorf("%q: %w", l.Token, errors.Join(errTokenInUse, tomcast.ErrNotSent))
	}
	expiry = info.GroupTime.Add(l.TTL)
	s.Users.Set(l.Token, l.User)
	s.Expiries.Set(l.Token, expiry)
	return expiry, nil
}

func (s *sessionStore) removeSession(_ replica.CommandInfo, token string) (user string, err error) {
	user, exists := s.Users.Get(token)
	if !exists {
		return "", errNoSession
	}
	s.Users.Delete(token)
	s.Expiries.Cancel(token)
	return user, nil
}

func (s *sessionStore) NextDeadline() time.Time { return s.Expiries.NextDeadline() }

func (s *sessionStore) OnTimer(now time.Time) {
	for token := range s.Expiries.Expire(now) {
		s.Users.Delete(token)
		s.ExpiredAt.Set(token, now)
	}
}

type sessionService = replica.Service[sessionStore]

// sessionCluster is a test cluster of session stores, with assertions.
type sessionCluster struct {
	*replicatest.Cluster[*sessionService]
	check testutil.Checker
}

func openSessions(config tomcast.Config) (*sessionService, error) {
	config.SnapshotBytes = 32 << 10
	return sessionCommands.Open(config, new(sessionStore))
}

func runSessions(t *testing.T, test func(sessionCluster)) {
	replicatest.Run(t, openSessions, func(t *testing.T, c *replicatest.Cluster[*sessionService]) {
		test(sessionCluster{Cluster: c, check: testutil.Checker{TB: t}})
	})
}

func (c sessionCluster) addSession(token string, ttl time.Duration) (expiry time.Time) {
	c.check.Helper()
	expiry, err := c.Replica(1).Submit(c.Context(), loginCommand, login{Token: token, User: "user " + token, TTL: ttl})
	c.check.RequireNoError(err)
	return expiry
}

func TestService_ReturnsEachCommandsOwnResult(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		expiry := c.addSession("a", time.Hour)
		c.check.AssertEqual("the expiry", expiry, c.Now().Add(time.Hour).UTC())
		pending, err := c.Replica(2).Send(c.Context(), logoutCommand, "a")
		c.check.RequireNoError(err)
		user, receipt, err := pending.WaitWithReceipt(c.Context())
		c.check.RequireNoError(err)
		c.check.AssertEqual("the user", user, "user a")
		c.check.AssertEqual("the index", receipt.Index, 2)
	})
}

func TestService_RefusalMatchesOnRetryAtRestoredReplica(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		expiry := c.addSession("a", time.Hour)
		assertRefused := func(result time.Time, err error) {
			c.check.Helper()
			c.check.AssertErrorIs(err, errTokenInUse, replica.ErrRefused)
			c.check.AssertContains(err, `"a": the token is in use`)
			c.check.AssertEqual("whether it matches another error", errors.Is(err, errNoSession) || errors.Is(err, tomcast.ErrNotSent), false)
			c.check.AssertEqual("the result beside the refusal", result, expiry)
		}
		key := tomcast.Key{Name: "second login"}
		assertRefused(c.Replica(1).Submit(c.Context(), loginCommand, login{Token: "a"}))
		assertRefused(c.Replica(1).SubmitOnce(c.Context(), key, loginCommand, login{Token: "a"}))

		_, err := c.Replica(1).Submit(c.Context(), logoutCommand, "a") // the login would now succeed
		c.check.RequireNoError(err)
		c.check.RequireNoError(c.Replica(2).Node().Checkpoint(c.Context()))
		c.Restart(2)
		assertRefused(c.Replica(2).SubmitOnce(c.Context(), key, loginCommand, login{Token: "a"}))

		_, err = c.Replica(2).SubmitOnce(c.Context(), key, logoutCommand, "a")
		c.check.AssertErrorIs(err, tomcast.ErrKeyConflict)
	})
}

func TestService_RefusesCommandTypeOfAnotherSet(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		var otherCommands replica.CommandSet[sessionStore]
		otherSetCommand := otherCommands.Define("logout", (*sessionStore).removeSession)
		for _, commandType := range []replica.CommandType[sessionStore, string, string]{otherSetCommand, {}} {
			_, err := c.Replica(1).Submit(c.Context(), commandType, "a")
			c.check.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrConfig)
			_, err = c.Replica(1).Send(c.Context(), commandType, "a")
			c.check.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrConfig)
		}
	})
}

func ignoreCommand[S, C any](*S, replica.CommandInfo, C) (bool, error) { return true, nil }

type stateWithoutDeadline struct{}

func (*stateWithoutDeadline) OnTimer(time.Time) {}

func TestCommandSet_OpenRefusesInvalidDefinitions(t *testing.T) {
	assertRefused := func(define func(*replica.CommandSet[int]), cause error, text string) {
		t.Helper()
		var commands replica.CommandSet[int]
		define(&commands)
		_, err := commands.Open(tomcast.Config{}, new(int))
		testutil.AssertErrorIs(t, err, cause)
		testutil.AssertContains(t, err, text)
	}
	assertRefused(func(*replica.CommandSet[int]) {}, tomcast.ErrConfig, "0 command types")
	assertRefused(func(s *replica.CommandSet[int]) { s.Define(strings.Repeat("n", 256), ignoreCommand[int, int]) }, tomcast.ErrConfig, "256 bytes")
	assertRefused(func(s *replica.CommandSet[int]) { s.Define("read", ignoreCommand[int, io.Reader]) }, replica.ErrType, `"read"`)
	assertRefused(func(s *replica.CommandSet[int]) {
		s.Define("add", ignoreCommand[int, int])
		s.Define("add", ignoreCommand[int, string])
	}, tomcast.ErrConfig, `"add"`)

	var commands replica.CommandSet[stateWithoutDeadline]
	commands.Define("add", ignoreCommand[stateWithoutDeadline, int])
	_, err := commands.Open(tomcast.Config{}, new(stateWithoutDeadline))
	testutil.AssertContains(t, err, "NextDeadline")
}

func TestService_ReplaysCommandsOfReplica(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		r := c.startReplica(1)
		c.submit(r, addOne)
		c.closeReplicas(r)

		var commands replica.CommandSet[counters]
		commands.Define("", func(state *counters, _ replica.CommandInfo, command increment) (map[string]int, error) {
			return state.Apply(command), nil
		})
		service, err := commands.Open(c.Config(1), newCounters())
		c.RequireNoError(err)
		defer service.Close()
		c.RequireNoError(service.Read(c.ctx, func(state *counters) { c.AssertEqual("the count", state.Counts["n"], 1) }))
	})
}

func TestWaitUntil_BlocksWithoutPolling(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		callCount := 0
		waited := make(chan error, 1)
		go func() {
			waited <- c.Replica(2).WaitUntil(c.Context(), func(s *sessionStore) bool {
				callCount++
				return s.Users.Len() == 2
			})
		}()
		c.addSession("a", time.Hour)
		time.Sleep(5 * time.Second)
		c.check.AssertEqual("whether it returned early", len(waited), 0)
		c.addSession("b", time.Hour)
		c.check.RequireNoError(<-waited)
		if callCount > 6 {
			t.Errorf("the condition was called %d times for two commands", callCount)
		}

		isNever := func(*sessionStore) bool { return false }
		c.check.AssertErrorIs(c.Replica(2).WaitUntil(c.check.ContextWithTimeout(time.Second), isNever), context.DeadlineExceeded)
		go func() { waited <- c.Replica(2).WaitUntil(c.Context(), isNever) }()
		synctest.Wait()
		c.Stop(2)
		c.check.AssertErrorIs(<-waited, tomcast.ErrClosed)
	})
}

func TestWaitApplied_GivesReadYourWritesAtAnotherReplica(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		c.Partition(3)
		_, receipt, err := c.Replica(1).SubmitWithReceipt(c.Context(), loginCommand, login{Token: "a", TTL: time.Hour})
		c.check.RequireNoError(err)
		c.check.AssertErrorIs(c.Replica(3).WaitApplied(c.check.ContextWithTimeout(time.Second), receipt.Index), context.DeadlineExceeded)
		c.Heal()
		c.check.RequireNoError(c.Replica(3).WaitApplied(c.Context(), receipt.Index))
		index, err := c.Replica(3).ReadStaleWithIndex(func(s *sessionStore) { c.check.AssertEqual("the session count", s.Users.Len(), 1) })
		c.check.RequireNoError(err)
		c.check.AssertEqual("the index of the read", index, 1)
	})
}
