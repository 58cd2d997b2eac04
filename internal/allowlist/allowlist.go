// Package allowlist holds the credentials that are currently accepted, and ends
// the connections that used one when it is revoked.
package allowlist

import (
	"context"
	"iter"
	"maps"
	"sync"
)

// List is a set of credentials. The zero value is empty. It is safe for concurrent use.
type List[K comparable] struct {
	mu      sync.RWMutex
	entries map[K]entry // replaced, never modified
}

type entry struct {
	validity context.Context
	revoke   context.CancelFunc
}

// Replace makes keys the contents of the list, and revokes every other key.
func (l *List[K]) Replace(keys []K) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := make(map[K]entry, len(keys))
	for _, key := range keys {
		if existing, found := l.entries[key]; found {
			entries[key] = existing
		} else if _, isDuplicate := entries[key]; !isDuplicate {
			validity, revoke := context.WithCancel(context.Background())
			entries[key] = entry{validity, revoke}
		}
	}
	for key, previous := range l.entries {
		if _, isKept := entries[key]; !isKept {
			previous.revoke()
		}
	}
	l.entries = entries
}

// Lookup returns a context that ends when key is revoked, or false if key is not in the list.
func (l *List[K]) Lookup(key K) (validity context.Context, found bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	e, found := l.entries[key]
	return e.validity, found
}

// Keys returns the contents at the time of the call, in no particular order.
func (l *List[K]) Keys() iter.Seq[K] {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return maps.Keys(l.entries)
}
