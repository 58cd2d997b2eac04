package flags

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/tomcast/tomcast/internal/testutil"
)

func readReference(t *testing.T) string {
	text, err := os.ReadFile("../../../docs/reference.md")
	testutil.RequireNoError(t, err)
	return string(text)
}

func TestNode_EveryFlagHasVariableAndIsDocumented(t *testing.T) {
	reference := readReference(t)
	for _, flag := range kong.Must(new(Node), kong.NoDefaultHelp()).Model.Flags {
		variable := "TOMCAST_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if !reflect.DeepEqual(flag.Envs, []string{variable}) || !strings.Contains(reference, "`--"+flag.Name+"`") {
			t.Errorf("--%s has the variables %v, or is not in the reference", flag.Name, flag.Envs)
		}
	}
}

func TestSettings_RejectsInvalidFlags(t *testing.T) {
	t.Setenv("TOMCAST_SECRET", "")
	t.Setenv("TOMCAST_TOKEN", "")
	credentialFile := filepath.Join(t.TempDir(), "credentialFile")
	testutil.RequireNoError(t, os.WriteFile(credentialFile, []byte("0123456789abcdef"), 0o600))
	for _, c := range []struct {
		change   func(*Node)
		expected string
	}{
		{func(f *Node) { f.Peers = "" }, "--peers is missing"},
		{func(f *Node) { f.Peers = "a:1,b:1" }, "ID=HOST:PORT"},
		{func(f *Node) { f.Peers = "1=a:1,1=b:1" }, "twice"},
		{func(f *Node) { f.Dir = "data" }, "exactly one"},
		{func(f *Node) { f.ID = 60000 }, "give --http"},
		{func(f *Node) { f.HTTP = "8001" }, "host:port"},
		{func(f *Node) { f.HTTP = ":0" }, "a token and TLS"},
		{func(f *Node) { f.HTTP, f.TokenFile = "[::]:0", credentialFile }, "a token and TLS"},
		{func(f *Node) { f.HTTP, f.SecretFile = "0.0.0.0:0", credentialFile }, "a token and TLS"},
		{func(f *Node) { f.TokenFile, f.SecretFile = credentialFile, credentialFile }, "any client could join"},
		{func(f *Node) { f.CertFile = credentialFile }, "go together"},
		{func(f *Node) { f.AllowOrigin = []string{"*"} }, "not an origin"},
		{func(f *Node) { f.NonVoter, f.Observer = true, true }, "at most one"},
		{func(f *Node) { f.Retain = "100" }, "give a size"},
		{func(f *Node) { f.Retain = "30m" }, "give a size"},
		{func(f *Node) { f.Retain = "1,5GB" }, "give a size"},
		{func(f *Node) { f.Retain = "7d" }, "give a size"},
	} {
		flags := Node{ID: 1, Peers: "1=127.0.0.1:0", InMemory: true}
		c.change(&flags)
		if _, err := flags.Settings(); !errors.As(err, new(UsageError)) || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%+v: got %v, expected %q", flags, err, c.expected)
		}
	}
}

func TestSettings_NonVoterDoesNotTakeIDOfVoterOnItsMachine(t *testing.T) {
	flags := Node{Peers: "1=" + getHostname() + ":7001", InMemory: true, NonVoter: true}
	settings, err := flags.Settings()
	testutil.RequireNoError(t, err)
	testutil.AssertEqual(t, "the ID", settings.Node.ID, 0)
	testutil.AssertEqual(t, "the peer address", settings.Node.Listen, "")
	testutil.AssertEqual(t, "the HTTP address", settings.Addr, "127.0.0.1:8000")
}

func TestFindIDByHostname_MatchesShortAndQualifiedNames(t *testing.T) {
	peers, err := parsePeers(" 1=db-1.svc.local:7001, 2=DB-10:7001,\r\n3=10.0.0.3:7001,4=twin:1,5=twin:2,")
	testutil.RequireNoError(t, err)
	for hostname, expected := range map[string]int{"db-1": 1, "db-1.svc.local": 1, "db-10.example.org": 2, "db": 0, "10": 0, "twin": 0, "": 0} {
		if id, err := findIDByHostname(peers, hostname); int(id) != expected || (err == nil) != (expected != 0) {
			t.Errorf("%q is node %d (%v), expected %d", hostname, id, err, expected)
		}
	}
}
