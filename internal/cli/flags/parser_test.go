package flags

import (
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
)

type label string

func (l *label) UnmarshalText(text []byte) error {
	*l = label(text)
	return nil
}

type testGrammar struct {
	Message *string  `arg:"" optional:""`
	Command []string `arg:"" optional:""`
	Key     string   `short:"k" env:"TOMCAST_KEY"`
	Path    string   `type:"path"`
	List    []string
	Label   label
	ID      clock.ProcessID `env:"TOMCAST_ID"`
	Count   int
	Level   string        `env:"TOMCAST_LEVEL" enum:"info,debug" default:"info"`
	Timeout time.Duration `env:"TOMCAST_TIMEOUT" default:"15s"`
	Follow  bool          `env:"TOMCAST_FOLLOW"`
}

func parseTestGrammar(args ...string) (testGrammar, error) {
	var parsed testGrammar
	_, err := Parse(&parsed, args)
	return parsed, err
}

func TestParse_KeepsBytesOfStrings(t *testing.T) {
	const latin1 = "caf\xe9"
	for _, keyArgs := range [][]string{{"--key", latin1}, {"--key=" + latin1}, {"-k" + latin1}, nil} {
		t.Setenv("TOMCAST_KEY", latin1)
		parsed, err := parseTestGrammar(append(keyArgs, latin1, "--", "a,b", "\xff", "", "-x")...)
		if err != nil || parsed.Key != latin1 || *parsed.Message != latin1 || !reflect.DeepEqual(parsed.Command, []string{"a,b", "\xff", "", "-x"}) {
			t.Errorf("with %q: parsed %#v, %v", keyArgs, parsed, err)
		}
	}
}

func TestParse_RejectsBytesThatWouldChange(t *testing.T) {
	for _, flag := range []string{"--path", "--list", "--label"} {
		if parsed, err := parseTestGrammar(flag, "caf\xe9"); err == nil {
			t.Errorf("%s was accepted: %#v", flag, parsed)
		}
		if _, err := parseTestGrammar(flag, "café", "\xe9"); err != nil {
			t.Errorf("%s with valid UTF-8: %v", flag, err)
		}
	}
}

func TestParse_IntegersAreDecimal(t *testing.T) {
	if parsed, err := parseTestGrammar("--id", "010", "--count=-09"); err != nil || parsed.ID != 10 || parsed.Count != -9 {
		t.Errorf("parsed %+v, %v", parsed, err)
	}
	for _, arg := range []string{"--id=0x10", "--id=1_0", "--id=4294967296", "--id=-1", "--id=", "--count=0b1", "--count=1e3"} {
		if _, err := parseTestGrammar(arg); err == nil {
			t.Errorf("%s was accepted", arg)
		}
	}
}

func TestParse_FlagOverridesInvalidVariable(t *testing.T) {
	for name, arg := range map[string]string{
		"TOMCAST_TIMEOUT": "--timeout=2s", "TOMCAST_ID": "--id=0", "TOMCAST_LEVEL": "--level=debug", "TOMCAST_FOLLOW": "--follow",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "5x")
			if _, err := parseTestGrammar(arg); err != nil {
				t.Errorf("with %s: %v", arg, err)
			}
			if _, err := parseTestGrammar(); err == nil {
				t.Error("the variable was accepted without the flag")
			}
		})
	}
}

func TestParse_EmptyVariableIsUnset(t *testing.T) {
	for _, name := range []string{"TOMCAST_TIMEOUT", "TOMCAST_ID", "TOMCAST_LEVEL", "TOMCAST_FOLLOW"} {
		t.Setenv(name, "")
	}
	if parsed, err := parseTestGrammar(); err != nil || parsed.Timeout != 15*time.Second || parsed.Level != "info" {
		t.Errorf("parsed %+v, %v", parsed, err)
	}
	if _, ok := os.LookupEnv("TOMCAST_ID"); !ok {
		t.Error("the environment was not restored")
	}
}
