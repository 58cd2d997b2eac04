package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

func TestGenerate_KeepsSecretFromClients(t *testing.T) {
	dir := t.TempDir()
	files, err := Generate(dir)
	if err != nil {
		t.Fatal(err)
	}
	secret, _ := ReadSecret(filepath.Join(dir, "node", "secret"))
	for _, f := range files {
		content, _ := os.ReadFile(f.Path)
		if strings.Contains(string(content), secret) != (filepath.Base(f.Path) == "secret") || strings.Contains(string(content), "PRIVATE") {
			t.Errorf("%s holds %s", f.Path, content)
		}
		if info, _ := os.Stat(f.Path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", f.Path, info.Mode())
		}
	}
	if _, err := Generate(dir); err == nil {
		t.Error("the credentials were replaced")
	}
}

func TestReadToken_IgnoresEncodingOfFile(t *testing.T) {
	const token = "0123456789abcdef"
	t.Setenv(tokenVariable, "from-the-environment\n")
	file := filepath.Join(t.TempDir(), "token")
	for content, expected := range map[string]string{
		token: token, "\uFEFF" + token + " \r\n\r\n": token,
		"": "at least 16", "\xff\xfe0\x00": "UTF-16", "Authorization: Bearer " + token: "one word",
	} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if actual, err := ReadToken(file); actual != expected && (err == nil || !strings.Contains(err.Error(), expected)) {
			t.Errorf("%q gave %q (%v), expected %q", content, actual, err, expected)
		}
	}
	if actual, _ := ReadToken(""); actual != "from-the-environment" {
		t.Errorf("with no file the token is %q", actual)
	}
	if _, err := ReadToken(token); err == nil || strings.Contains(err.Error(), token) {
		t.Errorf("a token in place of its file gave: %v", err)
	}
}

func TestRead_RejectsOversizedFiles(t *testing.T) {
	directory := t.TempDir()
	small, large := filepath.Join(directory, "small"), filepath.Join(directory, "large")
	testutil.RequireNoError(t, os.WriteFile(small, []byte(strings.Repeat("x", maxFileSize)), 0o600))
	testutil.RequireNoError(t, os.WriteFile(large, []byte(strings.Repeat("x", maxFileSize+1)), 0o600))
	paths := []string{large}
	if runtime.GOOS != "windows" {
		paths = append(paths, "/dev/zero")
	}
	for _, path := range paths {
		_, secretErr := ReadSecret(path)
		_, tokenErr := ReadToken(path)
		_, rootsErr := ReadRoots(path)
		_, certificateErr := ReadKeyPair(path, small)
		_, keyErr := ReadKeyPair(small, path)
		for i, err := range []error{secretErr, tokenErr, rootsErr, certificateErr, keyErr} {
			if !errors.Is(err, errFileTooLarge) {
				t.Errorf("reader %d of %s returned %v", i, path, err)
			}
		}
	}
	_, err := ReadSecret(small)
	testutil.AssertNoError(t, err)
}

func TestServerConfig_HasOwnHostsAndSkipsMalformedOnes(t *testing.T) {
	authority, err := NewAuthority("0123456789abcdef")
	testutil.RequireNoError(t, err)
	conn, _ := net.Pipe()
	defer conn.Close()
	config := authority.NewServerConfig("Beta.example.org.", "192.0.2.7", "", "0.0.0.0", "bêta", "a..b")
	issued, err := config.GetCertificate(&tls.ClientHelloInfo{Conn: conn, ServerName: "alias"})
	testutil.RequireNoError(t, err)
	certificate, err := x509.ParseCertificate(issued.Certificate[0])
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "DNSNames", certificate.DNSNames, "[alias localhost beta.example.org beta a]")
	testutil.AssertEqual(t, "IPAddresses", certificate.IPAddresses, "[127.0.0.1 ::1 192.0.2.7]")
}

func TestReadTokens_RejectsLinesThatWouldWidenAccess(t *testing.T) {
	const adminToken, readToken = "0123456789abcdef", "tomcast-read-0123456789abcdef"
	t.Setenv(tokenVariable, adminToken+"\r\n\r\n\uFEFF"+readToken+"\n")
	tokens, err := ReadTokens("")
	testutil.AssertNoError(t, err)
	testutil.AssertEqual(t, "the tokens", tokens, []string{adminToken, readToken})
	for _, line := range []string{"#" + readToken, "#" + adminToken, "# a comment of some length", "--------------------", `"` + readToken + `"`, adminToken + readToken, "tomcast-read-short"} {
		t.Setenv(tokenVariable, adminToken+"\n"+line)
		_, err := ReadTokens("")
		testutil.AssertContains(t, err, "line 2")
	}
	t.Setenv(tokenVariable, strings.Repeat(adminToken+"\n", maxTokens+1))
	_, err = ReadTokens("")
	testutil.AssertContains(t, err, "the limit is 256")
}

func TestReadSecrets_KeepsSeveralLinesAsOneSecret(t *testing.T) {
	const secret, alternate = "0123456789abcdef\nfedcba9876543210", "another secret for tests"
	path := filepath.Join(t.TempDir(), "secret")
	testutil.RequireNoError(t, os.WriteFile(path, []byte(secret), 0o600))
	testutil.RequireNoError(t, os.WriteFile(path+AlternateSuffix, []byte(alternate), 0o600))
	secrets, err := ReadSecrets(path)
	testutil.AssertNoError(t, err)
	testutil.AssertEqual(t, "the secrets", secrets, [][]byte{[]byte(secret), []byte(alternate)})
}

func TestReadRoots_ReadsEveryConcatenatedFile(t *testing.T) {
	var content string
	expected := x509.NewCertPool()
	for _, secret := range []string{"the first secret for tests", "the second secret for tests"} {
		authority, err := NewAuthority(secret)
		testutil.RequireNoError(t, err)
		expected.AddCert(authority.certificate)
		content += "\uFEFF" + authority.EncodePEM()
	}
	path := filepath.Join(t.TempDir(), "ca.crt")
	testutil.RequireNoError(t, os.WriteFile(path, []byte(content), 0o600))
	roots, err := ReadRoots(path)
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "whether both authorities are trusted", roots.Equal(expected), true)
}
