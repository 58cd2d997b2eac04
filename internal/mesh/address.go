package mesh

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"unicode"

	"github.com/tomcast/tomcast/transport"
)

// maxAddressLength fits the longest host name and a port.
const maxAddressLength = 300

// resolveAdvertiseAddress returns the address that peers dial, given the one that was bound.
func (m *Mesh) resolveAdvertiseAddress(bound net.Addr) (string, error) {
	if err := m.checkPlaintextEndpoint(bound); err != nil {
		return "", err
	}
	addr := cmp.Or(m.cfg.Advertise, m.cfg.Listen, bound.String())
	if m.cfg.Advertise == "" && !isInProcess(bound) && isWildcard(addr) {
		addr = cmp.Or(m.cfg.Peers[m.cfg.ID], net.JoinHostPort(findMachineIP(), "0"))
	}
	host, port, err := net.SplitHostPort(addr)
	if err == nil && (port == "0" || port == "") {
		_, port, _ = net.SplitHostPort(bound.String())
		addr = net.JoinHostPort(host, port)
	}
	switch {
	case !isValidAddress(addr):
		return "", fmt.Errorf("%w: %q is not printable text of 1 to %d bytes", ErrAdvertise, addr, maxAddressLength)
	case isInProcess(bound):
		return addr, nil
	case err != nil:
		return "", fmt.Errorf("%w: %w", ErrAdvertise, err)
	case m.tls == nil && !isLoopback(addr):
		return "", fmt.Errorf("%w: %s", ErrNeedSecret, addr)
	case isWildcard(addr):
		return "", fmt.Errorf("%w: %s names no host", ErrAdvertise, addr)
	}
	return addr, nil
}

// findMachineIP returns an address of this machine that others are likely to reach.
func findMachineIP() string {
	addrs, _ := net.InterfaceAddrs() // with none, only loopback is left
	for _, a := range addrs {
		if n, ok := a.(*net.IPNet); ok && n.IP.IsGlobalUnicast() {
			return n.IP.String()
		}
	}
	return "127.0.0.1"
}

// checkPlaintextAddress rejects a TCP address other than loopback without TLS.
// What an address means on another Network is known only once it is bound.
func (m *Mesh) checkPlaintextAddress(addr string) error {
	switch m.cfg.Network.(type) {
	case transport.TCP, *transport.TCP:
		_, _, err := net.SplitHostPort(addr) // Listen explains a malformed address
		if (err == nil || addr == "") && m.tls == nil && !isLoopback(addr) {
			return fmt.Errorf("%w: %s", ErrNeedSecret, addr)
		}
	}
	return nil
}

// checkPlaintextEndpoint rejects plaintext that would leave this machine.
func (m *Mesh) checkPlaintextEndpoint(a net.Addr) error {
	if m.tls == nil && !isInProcess(a) && !isLoopback(a.String()) {
		return fmt.Errorf("%w: %s", ErrNeedSecret, a)
	}
	return nil
}

func isValidAddress(addr string) bool {
	return addr != "" && len(addr) <= maxAddressLength && isPrintable(addr)
}

// isPrintable reports whether text from a peer is safe in an error or a terminal.
func isPrintable(text string) bool { return !strings.ContainsFunc(text, unicode.IsControl) }

func isInProcess(a net.Addr) bool { return a.Network() == "memory" || a.Network() == "pipe" }

func isLoopback(addr string) bool {
	host := parseHost(addr)
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func isWildcard(addr string) bool {
	host := parseHost(addr)
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsUnspecified() || host == ""
}

func parseHost(addr string) string {
	if host, _, err := net.SplitHostPort(addr); err == nil {
		return host
	}
	return addr
}
