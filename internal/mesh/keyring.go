package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/allowlist"
)

// ErrRevoked is the cause of closing a link whose peer's secret is no longer accepted.
var ErrRevoked = errors.New("the secret that authenticated this link is no longer accepted")

// Keyring holds the secret that a node proves, and those that it accepts from its
// peers. They can change while the node runs. It is safe for concurrent use, and
// SetSecrets must precede the first handshake.
type Keyring struct {
	certificate  atomic.Pointer[tls.Certificate]
	acceptedKeys allowlist.List[string] // by RawSubjectPublicKeyInfo
}

// SetSecrets makes the node prove current, and accept it and alternates. Links
// that any other secret authenticated are closed. After an error nothing has changed.
func (k *Keyring) SetSecrets(current []byte, alternates ...[]byte) error {
	var certificates []*tls.Certificate
	var publicKeys []string
	for _, secret := range append([][]byte{current}, alternates...) {
		certificate, err := deriveCertificate(secret)
		if err != nil {
			return err
		}
		certificates = append(certificates, certificate)
		publicKeys = append(publicKeys, string(certificate.Leaf.RawSubjectPublicKeyInfo))
	}
	k.certificate.Store(certificates[0])
	k.acceptedKeys.Replace(publicKeys)
	return nil
}

// NewTLSConfig returns mutual TLS 1.3 for [Config.TLS]. Each side proves that it
// holds a key that a secret yields, so host names and wall clocks are not used.
func (k *Keyring) NewTLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return k.joinHandshake(hello.Context()), nil
		},
		GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return k.joinHandshake(request.Context()), nil
		},
		ClientAuth: tls.RequireAnyClientCert,
		// There is no chain or name to verify. TLS still checks that the other
		// side owns the key that it presents, which must be a derived one.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if _, isAccepted := k.lookupPeer(&state); !isAccepted {
				return errors.New("the other side has a different secret")
			}
			return nil
		},
	}
}

// rawConnKey is the context key of the connection whose handshake is running.
type rawConnKey struct{}

// runHandshake lets a Keyring behind the TLS configuration identify itself to raw.
func runHandshake(conn *tls.Conn, raw *rawConn) error {
	return conn.HandshakeContext(context.WithValue(context.Background(), rawConnKey{}, raw))
}

// joinHandshake records k on the handshake's connection, and returns the certificate to present.
func (k *Keyring) joinHandshake(ctx context.Context) *tls.Certificate {
	if raw, ok := ctx.Value(rawConnKey{}).(*rawConn); ok {
		raw.keyring = k
	}
	return k.certificate.Load()
}

func (k *Keyring) lookupPeer(state *tls.ConnectionState) (validity context.Context, isAccepted bool) {
	if len(state.PeerCertificates) == 0 {
		return nil, false
	}
	return k.acceptedKeys.Lookup(string(state.PeerCertificates[0].RawSubjectPublicKeyInfo))
}

// closeWhenRevoked closes the link once its peer's secret has left the keyring, if there is one.
func (l *Link) closeWhenRevoked() {
	keyring := l.conn.raw.keyring
	if keyring == nil {
		return
	}
	state := l.conn.Conn.(*tls.Conn).ConnectionState()
	validity, isAccepted := keyring.lookupPeer(&state)
	if !isAccepted {
		l.cancel(ErrRevoked)
		return
	}
	stop := context.AfterFunc(validity, func() { l.cancel(ErrRevoked) })
	context.AfterFunc(l.ctx, func() { stop() })
}
