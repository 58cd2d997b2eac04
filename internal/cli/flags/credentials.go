package flags

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"github.com/tomcast/tomcast/internal/cli/credentials"
	"github.com/tomcast/tomcast/internal/httpapi/server"
)

// readCredentials reads the files that the flags name, at the start and at each
// reload. A derived certificate is valid for the hosts of ownAddresses.
func (f *Node) readCredentials(ownAddresses []string) (result server.Credentials, err error) {
	result.Secrets, err = credentials.ReadSecrets(f.SecretFile)
	if err != nil {
		return result, err
	}
	result.Tokens, err = credentials.ReadTokens(f.TokenFile)
	if err != nil {
		return result, err
	}
	for _, secret := range result.Secrets {
		if slices.Contains(result.Tokens, string(secret)) {
			return result, errors.New("a token is the group's secret, so any client could join the group: generate both with `tomcast keygen`")
		}
	}
	result.TLS, err = f.buildServerTLS(&result, ownAddresses)
	return result, err
}

// buildServerTLS returns the API's TLS configuration, or nil for plain HTTP.
func (f *Node) buildServerTLS(loaded *server.Credentials, ownAddresses []string) (*tls.Config, error) {
	switch {
	case (f.CertFile == "") != (f.KeyFile == ""):
		return nil, errors.New("--cert-file and --key-file go together")
	case f.CertFile != "":
		pair, err := credentials.ReadKeyPair(f.CertFile, f.KeyFile)
		return &tls.Config{Certificates: []tls.Certificate{pair}}, err
	case len(loaded.Secrets) == 0 || len(loaded.Tokens) == 0:
		return nil, nil
	}
	hosts := []string{getHostname()}
	for _, addr := range ownAddresses {
		host, _, _ := net.SplitHostPort(addr) // the authority skips an empty host
		hosts = append(hosts, host)
	}
	authority, err := credentials.NewAuthority(string(loaded.Secrets[0]))
	if err != nil {
		return nil, err
	}
	return authority.NewServerConfig(hosts...), nil
}
