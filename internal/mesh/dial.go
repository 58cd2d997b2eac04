package mesh

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"
)

const (
	initialBackoff = 2 * time.Millisecond
	// maxShortLinks is how many consecutive short-lived links are redialed without
	// backoff. After that the backoff grows, so a peer that keeps closing costs little.
	maxShortLinks = 8
	// maxConcurrentDials is how many stalled dials to one address may overlap.
	maxConcurrentDials = 10
)

// dialState is the state of dialing one address, guarded by Mesh.mu.
type dialState struct {
	lastStart time.Time
	inFlight  int
	lastErr   error
}

// dialLoop dials p whenever it has no link, until it is evicted.
func (m *Mesh) dialLoop(p *peer) {
	var lastLink *Link
	backoff := initialBackoff
	for p.ctx.Err() == nil {
		m.mu.Lock()
		link := p.link
		m.mu.Unlock()
		if link != lastLink {
			lastLink = link
			backoff = initialBackoff
			m.waitUntilRedial(p, link)
			continue
		}
		var retry <-chan time.Time // stays nil for a peer that is not to be dialed
		if m.startDials(p) {
			retry = time.After(backoff)
		}
		select {
		case <-retry:
			backoff = min(2*backoff, m.cfg.Timeout)
		case <-p.wake:
		case <-p.ctx.Done():
		}
	}
}

// waitUntilRedial returns when link has closed and any backoff has passed.
func (m *Mesh) waitUntilRedial(p *peer, link *Link) {
	start := time.Now()
	<-link.ctx.Done()
	p.shortLinkCount++
	if time.Since(start) > m.cfg.Timeout {
		p.shortLinkCount = 0
	}
	if p.shortLinkCount > maxShortLinks {
		select {
		case <-time.After(min(initialBackoff<<min(p.shortLinkCount-maxShortLinks, 20), m.cfg.Timeout)):
		case <-p.ctx.Done():
		}
	}
}

// startDials dials each address of p, and reports whether to do so again after a
// backoff. A stalled dial is overlapped by a new one. Waiting for it would detect
// a healed network late, and canceling it would never succeed on a slow one.
func (m *Mesh) startDials(p *peer) (retry bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.isLinked() || !m.shouldDial(p) {
		return false
	}
	addrs := p.addresses()
	maps.DeleteFunc(p.dials, func(addr string, _ *dialState) bool { return !slices.Contains(addrs, addr) })
	for _, addr := range addrs {
		state := p.dials[addr]
		if state == nil {
			state = new(dialState)
			p.dials[addr] = state
		}
		if state.inFlight == 0 || time.Since(state.lastStart) >= m.handshakeTimeout()/maxConcurrentDials {
			state.lastStart = time.Now()
			state.inFlight++
			m.goroutines.Go(func() { m.dialAddress(p, addr, state) })
		}
	}
	return true
}

func (m *Mesh) dialAddress(p *peer, addr string, state *dialState) {
	conn, err := m.exchangeHellosAsDialer(p.ctx, addr, m.newHello(p.id))
	if err == nil {
		err = m.establishLink(conn)
	}
	if errors.Is(err, errAlreadyLinked) || errors.Is(err, errBothLeaves) || m.ctx.Err() != nil {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("%s: %w", addr, err)
	}

	m.mu.Lock()
	isCurrent := p.dials[addr] == state // false if a link was established meanwhile
	isNewError := err != nil && (state.lastErr == nil || !errors.Is(classifyError(state.lastErr), classifyError(err)))
	state.inFlight--
	state.lastErr = err
	reportRefused := isCurrent && p.isRefusing() && p.tryLockHandler()
	m.mu.Unlock()

	if isCurrent && isNewError {
		level := zap.DebugLevel
		if classifyError(err) != nil {
			level = zap.WarnLevel
		}
		m.log.Log(level, "cannot connect to a peer", zap.Uint32("peer", uint32(p.id)), zap.Error(err))
	}
	if reportRefused {
		m.cfg.Handler.Refused(p.id)
		p.unlockHandler()
	}
}

// classifyError returns the sentinel in err if it needs an operator, or else nil.
func classifyError(err error) error {
	for _, sentinel := range []error{ErrAuth, ErrVersion, ErrDuplicateID, ErrWrongPeer, ErrNeedSecret, ErrPeerLimit, ErrChecksum} {
		if errors.Is(err, sentinel) {
			return sentinel
		}
	}
	return nil
}

func isConnectionRefused(err error) bool {
	const wsaeconnrefused = syscall.Errno(10061) // Windows does not map it to ECONNREFUSED
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, wsaeconnrefused)
}
