package httpapi

import "strings"

// Scope is what a token allows. Each scope includes the lower ones.
type Scope int

// The scopes.
const (
	ScopeRead Scope = iota + 1
	ScopeWrite
	ScopeAdmin
)

func (s Scope) String() string {
	switch s {
	case ScopeRead:
		return "read"
	case ScopeWrite:
		return "write"
	}
	return "admin"
}

// TokenPrefix starts every token of the scope. A token states its own scope, so
// that no copy or edit of a node's file can widen it. An admin token has no prefix.
func (s Scope) TokenPrefix() string {
	if s == ScopeAdmin {
		return ""
	}
	return "tomcast-" + s.String() + "-"
}

// GetScope returns the scope that a token states.
func GetScope(token string) Scope {
	for _, scope := range []Scope{ScopeRead, ScopeWrite} {
		if strings.HasPrefix(token, scope.TokenPrefix()) {
			return scope
		}
	}
	return ScopeAdmin
}
