package console

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// AppendEscaped appends text with control characters and invalid UTF-8 written as
// \xNN, so that it cannot control a terminal or break the line. Tabs are kept.
func AppendEscaped(b, text []byte) []byte {
	unwritten := 0
	for i := 0; i < len(text); {
		if c := text[i]; ' ' <= c && c <= '~' || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			b = append(b, text[unwritten:i]...)
			for _, c := range text[i : i+size] {
				const hex = "0123456789abcdef"
				b = append(b, '\\', 'x', hex[c>>4], hex[c&15])
			}
			unwritten = i + size
		}
		i += size
	}
	return append(b, text[unwritten:]...)
}

// Escape is AppendEscaped for a text of several lines.
func Escape(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = string(AppendEscaped(nil, []byte(line)))
	}
	return strings.Join(lines, "\n")
}
