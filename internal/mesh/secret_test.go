package mesh

import (
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/tomcast/tomcast/transport"
)

func deriveKeyHex(t *testing.T, secret string) string {
	t.Helper()
	certificate, err := deriveCertificate([]byte(secret))
	if err != nil {
		t.Fatal(err)
	}
	return hex.EncodeToString(certificate.PrivateKey.(ed25519.PrivateKey).Seed())
}

// The key is part of the wire format: releases that differ in it cannot link.
func TestSecret_DeterminesKey(t *testing.T) {
	const secret, expected = "0123456789abcdef", "63b7eeb35c0050723db917bc1cf968ffe18be0c70a9dc381059b08206b894df3"
	for _, saved := range []string{secret, secret + "\n", "\uFEFF" + secret + " \r\n"} {
		if actual := deriveKeyHex(t, saved); actual != expected {
			t.Errorf("%q gives %s", saved, actual)
		}
	}
	if a, b := transport.NewSecret(), transport.NewSecret(); deriveKeyHex(t, a) == deriveKeyHex(t, b) {
		t.Error("two new secrets give one key")
	}
}

func TestSecret_RejectsShort(t *testing.T) {
	if _, err := deriveTLSConfig([]byte("0123456789abcde\n")); !errors.Is(err, ErrShortSecret) {
		t.Errorf("got %v", err)
	}
}
