package credentials

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Authority issues the certificates for a group's HTTP addresses. It uses
// P-256, since the curl of some systems does not support Ed25519.
type Authority struct {
	certificate    *x509.Certificate
	key, serverKey *ecdsa.PrivateKey
}

// NewAuthority derives the authority that belongs to a secret.
func NewAuthority(secret string) (a *Authority, err error) {
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "tomcast HTTP authority 1", 32)
	if err != nil {
		return nil, err
	}
	a = new(Authority)
	a.key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return nil, fmt.Errorf("this secret yields no key, so generate another: %w", err)
	}
	a.serverKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "tomcast group"}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.certificate, err = x509.ParseCertificate(der)
	return a, err
}

// EncodePEM returns the certificate that clients trust.
func (a *Authority) EncodePEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}))
}

// NewServerConfig returns a TLS configuration that issues a certificate in each
// handshake. It is valid for ownHosts, which are names or IP addresses, for
// loopback, and for whatever the client dialed. It therefore proves "a node of this
// group", since only a node has the authority's key.
//
// ownHosts are for clients that verify a name without sending it as SNI, such as
// nginx by default, and Java for a name with no dot.
func (a *Authority) NewServerConfig(ownHosts ...string) *tls.Config {
	hosts := append([]string{"localhost", "127.0.0.1", "::1"}, ownHosts...) // loopback is for forwarded ports
	for _, host := range ownHosts {
		if shortName, _, qualified := strings.Cut(host, "."); qualified && net.ParseIP(host) == nil {
			hosts = append(hosts, shortName)
		}
	}
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		localHost, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
		localIP, _, _ := strings.Cut(localHost, "%") // without an IPv6 zone
		return a.issueCertificate(slices.Concat([]string{hello.ServerName, localIP}, hosts))
	}}
}

// dnsName matches what a certificate can hold. One malformed name would make clients reject all of it.
var dnsName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func (a *Authority) issueCertificate(hosts []string) (*tls.Certificate, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "tomcast node"}, NotBefore: now.AddDate(0, -6, 0), NotAfter: now.AddDate(0, 6, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		ip := net.ParseIP(host)
		name := strings.ToLower(strings.TrimSuffix(host, "."))
		switch {
		case ip != nil && !ip.IsUnspecified() && !slices.ContainsFunc(template.IPAddresses, ip.Equal):
			template.IPAddresses = append(template.IPAddresses, ip)
		case ip == nil && dnsName.MatchString(name) && !slices.Contains(template.DNSNames, name):
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.serverKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.serverKey}, err
}
