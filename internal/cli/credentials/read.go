package credentials

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/transport"
)

// The variables that hold a credential itself, where a flag names a file.
const (
	secretVariable = "TOMCAST_SECRET"
	tokenVariable  = "TOMCAST_TOKEN"
)

// AlternateSuffix follows the name of the secret's file in that of a second secret that is accepted from peers.
const AlternateSuffix = ".alternate"

const maxTokens = 256

// maxFileSize is several times the size of a system's bundle of root certificates.
const maxFileSize = 1 << 20

var errFileTooLarge = fmt.Errorf("it is larger than the limit of %d bytes", maxFileSize)

// ReadSecret returns the group's secret from the file at path or, if path is empty,
// from the environment. The secret is empty if neither gives one.
func ReadSecret(path string) (string, error) { return readCredential("secret", path, secretVariable) }

// ReadSecrets returns the result of ReadSecret, if any, and then the secret in the
// file at path plus [AlternateSuffix], if that exists. It is a second file because
// one secret may have several lines.
func ReadSecrets(path string) ([][]byte, error) {
	secret, err := ReadSecret(path)
	if err != nil || secret == "" {
		return nil, err
	}
	secrets := [][]byte{[]byte(secret)}
	if path == "" {
		return secrets, nil
	}
	alternate, err := ReadSecret(path + AlternateSuffix)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return secrets, nil
	case err != nil:
		return nil, fmt.Errorf("the alternate secret, in %s%s: %w", path, AlternateSuffix, err)
	}
	return append(secrets, []byte(alternate)), nil
}

// ReadToken returns the first result of ReadTokens, which is the one that a client presents.
func ReadToken(path string) (string, error) {
	tokens, err := ReadTokens(path)
	if len(tokens) == 0 {
		return "", err
	}
	return tokens[0], nil
}

// ReadTokens is ReadSecret for the clients' tokens, of which there is one on each line.
func ReadTokens(path string) ([]string, error) {
	text, err := readCredential("token", path, tokenVariable)
	if err != nil {
		return nil, err
	}
	source := cmp.Or(path, tokenVariable)
	var tokens []string
	for i, line := range strings.Split(text, "\n") {
		token := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")) // each of several concatenated files may have one
		if token == "" {
			continue
		}
		if err := validateToken(token, strings.Contains(text, "\n")); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", source, i+1, err)
		}
		tokens = append(tokens, token)
	}
	if len(tokens) > maxTokens {
		return nil, fmt.Errorf("%s has %d tokens: the limit is %d", source, len(tokens), maxTokens)
	}
	return tokens, nil
}

// tokenSyntax keeps a comment or a separator in a list from becoming an admin token.
var tokenSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._~+/=-]*$`)

// validateToken is strict, because any line that it accepts without a scope is an admin token.
func validateToken(token string, isInList bool) error {
	randomPart := strings.TrimPrefix(token, httpapi.GetScope(token).TokenPrefix())
	switch {
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("a token must be one word of ASCII, as in the file named token that `tomcast keygen` writes")
	case isInList && !tokenSyntax.MatchString(token):
		return errors.New("a token in a list must start with a letter or a digit, and have only those and -._~+/=: remove comments and separators")
	case len(randomPart) < transport.MinSecretLength:
		return fmt.Errorf("the token has %d bytes after any scope, and needs at least %d: generate one with `tomcast keygen`", len(randomPart), transport.MinSecretLength)
	case strings.Contains(randomPart, httpapi.ScopeRead.TokenPrefix()) || strings.Contains(randomPart, httpapi.ScopeWrite.TokenPrefix()):
		return errors.New("there is text before a token's scope: put each token alone on its line, and delete a line to revoke its token")
	}
	return nil
}

func readCredential(kind, path, variable string) (string, error) {
	var content []byte
	var err error
	source := path
	switch {
	case path != "":
		content, err = readFile("--"+kind+"-file", path)
	case os.Getenv(variable) != "":
		source = variable
		content, err = trimBOM(variable, []byte(os.Getenv(variable)))
	default:
		return "", nil
	}
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(string(content))
	if len(text) < transport.MinSecretLength {
		return "", fmt.Errorf("%s: the %s has %d bytes and needs at least %d: generate one with `tomcast keygen`", source, kind, len(text), transport.MinSecretLength)
	}
	return text, nil
}

// ReadRoots reads the certificates that a client trusts.
func ReadRoots(path string) (*x509.CertPool, error) {
	content, err := readFile("--ca-file", path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	// Each of several concatenated files may have a byte order mark, which would hide its certificate.
	if !roots.AppendCertsFromPEM(bytes.ReplaceAll(content, []byte("\uFEFF"), nil)) {
		return nil, fmt.Errorf("%s holds no PEM certificate: give the ca.crt that `tomcast keygen` wrote", path)
	}
	return roots, nil
}

// ReadKeyPair reads a certificate and its private key.
func ReadKeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, certificateErr := readFile("--cert-file", certificatePath)
	key, keyErr := readFile("--key-file", keyPath)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return pair, fmt.Errorf("--cert-file and --key-file: %w", err)
	}
	return pair, nil
}

// readFile reads a credential file without its byte order mark. An error names
// flag and not path, in case the user gave the credential itself as the path.
func readFile(flag, path string) ([]byte, error) {
	content, err := readLimited(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: run as its owner (in a container, with --user)", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the file given as %s: %w", flag, err)
	}
	return trimBOM(path, content)
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1)) // a device or a pipe has no size to check
	if len(content) > maxFileSize {
		return nil, errFileTooLarge
	}
	return content, err
}

func trimBOM(source string, content []byte) ([]byte, error) {
	content, err := httpapi.TrimBOM(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return content, nil
}
