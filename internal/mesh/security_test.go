package mesh

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/big"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/transport"
)

// newCertifiedConfig returns the TLS configuration of a group with a new authority. It
// is what a user might write for a client, with no setting for client certificates.
func newCertifiedConfig(t *testing.T) *tls.Config {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		t.Fatal(err)
	}
	cert, _ := x509.ParseCertificate(der)
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
}

func TestOpen_RejectsInvalidConfig(t *testing.T) {
	const loopback = "127.0.0.1:0"
	taken := startNode(t, Config{ID: 1, Listen: loopback}).Addr()
	certs := newCertifiedConfig(t).Certificates
	serverOnly := &tls.Config{RootCAs: x509.NewCertPool(), GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certs[0], nil }}
	for name, c := range map[string]struct {
		Config
		expected error
	}{
		"no address":       {Config{}, ErrNeedSecret},
		"no host":          {Config{Listen: ":7001"}, ErrNeedSecret},
		"every IPv4":       {Config{Listen: "0.0.0.0:7001"}, ErrNeedSecret},
		"every IPv6":       {Config{Listen: "[::]:7001"}, ErrNeedSecret},
		"remote":           {Config{Listen: loopback, Advertise: "192.0.2.1:7001"}, ErrNeedSecret},
		"named":            {Config{Listen: loopback, Advertise: "node.example:7001"}, ErrNeedSecret},
		"bound remote":     {Config{Listen: "192.0.2.1:1", Network: fakeTCP{transport.NewMemory()}}, ErrNeedSecret},
		"short secret":     {Config{Listen: loopback, Secret: []byte("hunter2")}, ErrShortSecret},
		"port in use":      {Config{Listen: taken}, ErrListen},
		"no port":          {Config{Listen: "127.0.0.1"}, ErrListen},
		"advertise a host": {Config{Listen: loopback, Advertise: "127.0.0.1"}, ErrAdvertise},
		"advertise all":    {Config{Listen: loopback, Advertise: "0.0.0.0:1", Secret: []byte(secret)}, ErrAdvertise},
		"secret and TLS":   {Config{Listen: loopback, Secret: []byte(secret), TLS: newCertifiedConfig(t)}, ErrTLS},
		"no certificate":   {Config{Listen: loopback, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}, ErrTLS},
		"cannot dial":      {Config{Listen: loopback, TLS: serverOnly}, ErrTLS},
		"system roots":     {Config{Listen: loopback, TLS: &tls.Config{Certificates: certs}}, ErrTLS},
		"trusts anyone":    {Config{Listen: loopback, TLS: &tls.Config{Certificates: certs, InsecureSkipVerify: true}}, ErrTLS},
	} {
		if m, err := Open(c.Config); !errors.Is(err, c.expected) {
			t.Errorf("%s: got %v, expected %v", name, err, c.expected)
			if err == nil {
				_ = m.Close()
			}
		}
	}
}

// fakeTCP is an in-memory network whose addresses report the network "tcp".
type fakeTCP struct{ *transport.Memory }

type (
	fakeTCPAddr     struct{ net.Addr }
	fakeTCPConn     struct{ net.Conn }
	fakeTCPListener struct{ net.Listener }
)

func (fakeTCPAddr) Network() string        { return "tcp" }
func (c fakeTCPConn) RemoteAddr() net.Addr { return fakeTCPAddr{c.Conn.RemoteAddr()} }
func (l fakeTCPListener) Addr() net.Addr   { return fakeTCPAddr{l.Listener.Addr()} }

func (l fakeTCPListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return fakeTCPConn{c}, err
}

func (d fakeTCP) Listen(addr string) (net.Listener, error) {
	l, err := d.Memory.Listen(addr)
	return fakeTCPListener{l}, err
}

func (d fakeTCP) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	c, err := d.Memory.Dial(ctx, from, to)
	return fakeTCPConn{c}, err
}

func TestPlaintext_StaysOnLoopback(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, w testNetwork) {
		const remote = "192.0.2.1:1"
		l, _ := w.Listen(remote)
		n := startNode(t, Config{ID: 1, Listen: "127.0.0.1:1", Network: fakeTCP{w.Memory}, Peers: addressMap{2: remote}})
		_ = n.waitForPeerError(ErrNeedSecret)
		dialed, _ := l.Accept()
		accepted, _ := w.Dial(t.Context(), remote, n.Addr())
		_ = writeHello(accepted, hello{helloIdentity: helloIdentity{from: 2, to: 1}})
		for _, conn := range []net.Conn{dialed, accepted} {
			if actual, _ := io.ReadAll(conn); len(actual) > 0 {
				t.Errorf("sent %q to a remote address", actual)
			}
		}
	})
}

func TestOpen_WildcardAdvertisesEntryInPeers(t *testing.T) {
	cfg := Config{ID: 1, Listen: ":7001", Network: fakeTCP{transport.NewMemory()}, Secret: []byte(secret)}
	cfg.Peers = addressMap{1: "node.example:7001"}
	if actual := startNode(t, cfg).Addr(); actual != cfg.Peers[1] {
		t.Errorf("advertised %s", actual)
	}
}

func TestHandshake_ReportsAuthenticationFailure(t *testing.T) {
	trusted, untrusted := newCertifiedConfig(t), newCertifiedConfig(t)
	untrusted.RootCAs = trusted.RootCAs // it trusts the group, so only the group can refuse it
	perClient := trusted.Clone()
	perClient.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return trusted, nil }
	withSecret := Config{Secret: []byte(secret)}
	unverifying, _ := deriveTLSConfig([]byte(secret + "?"))
	unverifying.VerifyConnection = func(tls.ConnectionState) error { return nil }
	for name, c := range map[string]struct{ group, other Config }{
		"wrong secret":           {withSecret, Config{Secret: []byte(secret + "?")}},
		"wrong secret, trusting": {withSecret, Config{TLS: unverifying}},
		"no secret":              {withSecret, Config{}},
		"unexpected secret":      {Config{}, withSecret},
		"other authority":        {Config{TLS: trusted}, Config{TLS: newCertifiedConfig(t)}},
		"bad client certificate": {Config{TLS: trusted}, Config{TLS: untrusted}},
		"config per client":      {Config{TLS: perClient}, Config{TLS: untrusted}},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := startPair(t, c.group)
			c.other.ID, c.other.Listen, c.other.Peers = 3, "127.0.0.1:0", addressMap{1: a.Addr()}
			t.Log(startNode(t, c.other).waitForPeerError(ErrAuth))
			assertFrameArrives(a, b)
			a.assertConnectCount(1)
		})
	}
	if trusted.ClientAuth != tls.NoClientCert {
		t.Error("the user's configuration was changed")
	}
}

func TestAccept_RejectsHTTPClient(t *testing.T) {
	for _, cfg := range securityModes {
		a, b := startPair(t, cfg)
		conn, err := net.Dial("tcp", a.Addr())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
		_ = conn.(*net.TCPConn).CloseWrite()
		if actual, _ := io.ReadAll(conn); string(actual) != misdirectedResponse {
			t.Errorf("answered %q", actual)
		}
		_ = conn.Close()
		assertFrameArrives(a, b)
		a.assertConnectCount(1)
	}
}

func TestAccept_IdleConnectionsDoNotBlockPeers(t *testing.T) {
	for _, prefix := range []string{"", "\x16"} {
		runInFakeTime(t, func(t *testing.T, w testNetwork) {
			cfg := Config{Network: w.Memory, Secret: []byte(secret)}
			a, b := startPair(t, cfg)
			var idle []net.Conn
			for range maxPendingHandshakes + 50 {
				conn, _ := w.Dial(t.Context(), "idle-client", a.Addr())
				_, _ = io.WriteString(conn, prefix)
				idle = append(idle, conn)
				synctest.Wait() // until it is accepted, or the backlog would fill
			}
			if n := len(a.pending.conns); n != maxPendingHandshakes {
				t.Errorf("%d connections wait, expected %d", n, maxPendingHandshakes)
			}
			cfg.ID, cfg.Listen, cfg.Peers = 3, "late:1", addressMap{1: a.Addr()}
			w.assertTakesAtMost(5*time.Millisecond, func() { waitForFullMesh(a, b, startNode(t, cfg)) })
			w.assertTakesAtMost(a.handshakeTimeout(), func() {
				for _, conn := range idle {
					_, _ = io.ReadAll(conn)
				}
			})
			assertFrameArrives(a, b)
			a.assertConnectCount(2)
		})
	}
}

func TestPendingHandshakes_EvictsIdleFirst(t *testing.T) {
	var pending pendingHandshakes
	addConnection := func() *rawConn {
		conn, _ := net.Pipe()
		w := &rawConn{Conn: conn}
		pending.add(w)
		return w
	}
	slowPeer := addConnection()
	slowPeer.bytesRead.Add(1)
	for range 3 * maxPendingHandshakes {
		addConnection()
	}
	if pending.conns[0] != slowPeer {
		t.Error("idle connections evicted one in mid-handshake")
	}
}
