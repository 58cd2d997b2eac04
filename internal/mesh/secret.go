package mesh

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"time"
	"unicode/utf8"

	"github.com/tomcast/tomcast/transport"
)

// deriveCertificate derives a node's key, for both TLS roles, from a group's secret.
//
// If the secret is text, a byte order mark and surrounding white space are not
// part of it, so it does not matter how its file was saved.
func deriveCertificate(secret []byte) (*tls.Certificate, error) {
	if utf8.Valid(secret) {
		secret = bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\uFEFF")))
	}
	if len(secret) < transport.MinSecretLength {
		return nil, fmt.Errorf("%w: it has %d bytes and needs at least %d", ErrShortSecret, len(secret), transport.MinSecretLength)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "tomcast mutual TLS key 1", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive a key from the secret: %w", err)
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<37, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("derive a certificate from the secret: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// deriveTLSConfig returns the configuration of a [Keyring] with one secret.
func deriveTLSConfig(secret []byte) (*tls.Config, error) {
	keyring := new(Keyring)
	return keyring.NewTLSConfig(), keyring.SetSecrets(secret)
}
