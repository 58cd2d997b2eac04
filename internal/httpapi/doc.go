// Package httpapi defines what the HTTP servers and their clients share: error
// codes, headers, limits and the formats of a message stream and a backup footer.
// It must not import package tomcast, so that a client links no node.
//
// docs/http.md is the user's reference.
package httpapi
