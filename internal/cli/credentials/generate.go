// Package credentials generates and reads credentials.
//
// Nodes share a secret, and clients hold a token. The secret also yields a
// certificate authority, from which a node issues itself a certificate for its
// own names and the one that a client dials. So one set of files serves any
// hosts, including those added later, and nothing that a client holds can join the group.
package credentials

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/transport"
)

// File is one of the files that Generate writes.
type File struct {
	Path    string `json:"path"`
	Purpose string `json:"purpose"`
	content string
}

// NewToken returns a random token with a scope.
func NewToken(scope httpapi.Scope) string { return scope.TokenPrefix() + transport.NewSecret() }

// Generate writes a new set of credentials under dir, and never replaces any.
func Generate(dir string) ([]File, error) {
	secret := transport.NewSecret()
	token, writeToken, readToken := NewToken(httpapi.ScopeAdmin), NewToken(httpapi.ScopeWrite), NewToken(httpapi.ScopeRead)
	authority, err := NewAuthority(secret)
	if err != nil {
		return nil, err
	}
	node, client := filepath.Join(dir, "node"), filepath.Join(dir, "client")
	for _, subdirectory := range []string{node, client} {
		if _, err := os.Lstat(subdirectory); !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(err, fmt.Errorf("%s already exists, and a group may depend on it: choose another directory", subdirectory))
		}
	}
	files := []File{
		{filepath.Join(node, "secret"), "--secret-file: lets a node join the group", secret + "\n"},
		{filepath.Join(node, "token"), "--token-file: the tokens that a node accepts", token + "\n" + writeToken + "\n" + readToken + "\n"},
		{filepath.Join(node, "ca.crt"), "--ca-file: for commands run on a node", authority.EncodePEM()},
		{filepath.Join(client, "token"), "--token-file: allows everything", token + "\n"},
		{filepath.Join(client, "write-token"), "--token-file: allows reading, sending and locking", writeToken + "\n"},
		{filepath.Join(client, "read-token"), "--token-file, or a web page: allows reading", readToken + "\n"},
		{filepath.Join(client, "ca.crt"), "--ca-file, or curl --cacert: verifies the nodes", authority.EncodePEM()},
		{filepath.Join(client, "header"), "curl -H @FILE: the admin token as a header", "Authorization: Bearer " + token + "\n"},
	}
	for _, f := range files {
		if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(f.Path, []byte(f.content), 0o600); err != nil {
			return nil, err
		}
	}
	return files, nil
}
