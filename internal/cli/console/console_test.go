package console

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/tomcast/tomcast/tomcast"
)

func TestAppendEscaped_EscapesControlCharacters(t *testing.T) {
	for text, expected := range map[string]string{
		"plain\tçà 日本 \uFFFD":     "plain\tçà 日本 \uFFFD",
		"\x1b]0;title\a\r\n\x7f":  `\x1b]0;title\x07\x0d\x0a\x7f`,
		"\u009b2J \x9b \u202eabc": `\xc2\x9b2J \x9b \xe2\x80\xaeabc`,
	} {
		if actual := string(AppendEscaped(nil, []byte(text))); actual != expected {
			t.Errorf("%q became %q, expected %q", text, actual, expected)
		}
	}
}

func FuzzAppendEscaped(f *testing.F) {
	f.Add([]byte("a\xc2\x1b\x9b\xe2\x80"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if actual := string(AppendEscaped(nil, text)); !utf8.ValidString(actual) || strings.ContainsFunc(actual, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
			t.Errorf("%q became %q", text, actual)
		}
	})
}

func TestFormatStatus_ShowsProblemsEscaped(t *testing.T) {
	actual := FormatStatus(&tomcast.Status{
		ID: 2, Index: 90, Dropped: 10, Waiting: &tomcast.Waiting{Reason: "catching up\x1b", Advice: "wait"},
		CatchUp: &tomcast.CatchUp{From: 1, Behind: 1500},
		Nodes:   []tomcast.NodeStatus{{ID: 2, Address: "b:1", Voter: true, Connected: true, Index: 90, Lag: 1500, Problem: "slow\x1b"}},
	})
	for _, expected := range []string{"Node 2 is WAITING", `catching up\x1b`, "indexes 11 to 90", "from node 1, 1,500 messages to go", `0        slow\x1b`} {
		if !strings.Contains(actual, expected) {
			t.Errorf("expected %q in:\n%s", expected, actual)
		}
	}
}
