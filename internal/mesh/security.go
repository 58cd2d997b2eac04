package mesh

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
)

// newTLSConfig returns the TLS configuration of both roles, or nil for plaintext.
func newTLSConfig(secret []byte, custom *tls.Config) (*tls.Config, error) {
	switch {
	case len(secret) > 0 && custom != nil:
		return nil, fmt.Errorf("%w: a secret is set as well; keep one of the two", ErrTLS)
	case len(secret) > 0:
		derived, err := deriveTLSConfig(secret)
		if err != nil {
			return nil, err
		}
		return requireMutualTLS(derived)
	case custom == nil:
		return nil, nil
	case len(custom.Certificates) == 0 && (custom.GetClientCertificate == nil || custom.GetCertificate == nil && custom.GetConfigForClient == nil):
		// crypto/tls calls each callback in one role only, and a node has both roles.
		return nil, fmt.Errorf("%w: set Certificates to this node's certificate, or else both GetCertificate and GetClientCertificate", ErrTLS)
	}
	return requireMutualTLS(custom)
}

// requireMutualTLS returns a copy of custom under which each side verifies the other.
// It never falls back on the system's roots, which accept anyone with a domain.
func requireMutualTLS(custom *tls.Config) (*tls.Config, error) {
	c := custom.Clone()
	c.MinVersion = tls.VersionTLS13
	c.SessionTicketsDisabled = true
	c.DynamicRecordSizingDisabled = true
	c.RootCAs = cmp.Or(c.RootCAs, c.ClientCAs)
	c.ClientCAs = cmp.Or(c.ClientCAs, c.RootCAs)
	c.ClientAuth = tls.RequireAndVerifyClientCert
	hasVerifier := c.VerifyConnection != nil || c.VerifyPeerCertificate != nil
	switch {
	case c.MaxVersion != 0 && c.MaxVersion < tls.VersionTLS13:
		return nil, fmt.Errorf("%w: MaxVersion must allow TLS 1.3", ErrTLS)
	case c.InsecureSkipVerify && !hasVerifier:
		return nil, fmt.Errorf("%w: InsecureSkipVerify would trust any peer; unset it, or set VerifyConnection", ErrTLS)
	case c.InsecureSkipVerify && c.ClientCAs == nil:
		c.ClientAuth = tls.RequireAnyClientCert // the callback verifies it
	case c.ClientCAs == nil:
		return nil, fmt.Errorf("%w: set RootCAs to the authority that signs the group's certificates", ErrTLS)
	}
	if choose := c.GetConfigForClient; choose != nil {
		c.GetConfigForClient = func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(h)
			if chosen == nil || err != nil {
				return nil, err
			}
			return requireMutualTLS(chosen)
		}
	}
	return c, nil
}

// startTLSClient runs the client's side of TLS on raw, if the mesh uses it.
func (m *Mesh) startTLSClient(raw *rawConn, addr string) (net.Conn, error) {
	if m.tls == nil {
		return raw, m.checkPlaintextEndpoint(raw.RemoteAddr())
	}
	cfg := m.tls.Clone()
	cfg.ServerName = cmp.Or(cfg.ServerName, parseHost(addr))
	conn := tls.Client(raw, cfg)
	err := runHandshake(conn, raw)
	switch {
	case err == nil:
		return conn, nil
	case isPlaintextPeer(err):
		return nil, rejection{reason: rejectTLSUnexpected}.toError(hello{}, hello{})
	case isNetworkError(err):
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", ErrAuth, err)
}

// startTLSServer runs the server's side of TLS on raw, if the mesh uses it.
func (m *Mesh) startTLSServer(raw *rawConn) (net.Conn, error) {
	if m.tls == nil {
		return raw, m.checkPlaintextEndpoint(raw.RemoteAddr())
	}
	conn := tls.Server(raw, m.tls)
	err := runHandshake(conn, raw)
	switch header, isNotTLS := errors.AsType[tls.RecordHeaderError](err); {
	case isPlaintextPeer(err):
		rejectConnection(raw, hello{}, rejection{reason: rejectTLSRequired})
	case isNotTLS && isHTTPRequest(header.RecordHeader[:]):
		rejectHTTPClient(raw)
	case err != nil && !isNotTLS && !isNetworkError(err):
		drainUntilClosed(raw)
	}
	return conn, err
}

func isPlaintextPeer(err error) bool {
	header, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && string(header.RecordHeader[:len(magic)]) == magic
}

// isTLSAlert reports whether the other side sent a TLS alert. In TLS 1.3 that
// is how a client learns, at its first read, that its certificate was rejected.
func isTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func isNetworkError(err error) bool {
	_, ok := errors.AsType[net.Error](err)
	return ok && !isTLSAlert(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
