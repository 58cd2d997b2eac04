package transport

import "crypto/rand"

// MinSecretLength is the minimum length of a group's secret, in bytes.
const MinSecretLength = 16

// NewSecret returns a printable secret with at least 128 random bits. Prefer it
// to a passphrase: anyone who can reach a node's port can test guesses offline.
func NewSecret() string { return rand.Text() }
