package httpapi

import (
	"bytes"
	"errors"
)

// TrimBOM removes a leading UTF-8 byte order mark, and rejects text that starts with a UTF-16 one.
func TrimBOM(text []byte) ([]byte, error) {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return nil, errors.New("the text is UTF-16: save it as UTF-8")
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}

// TrimEOL removes a line's LF or CRLF.
func TrimEOL(line []byte) []byte {
	line, hadLF := bytes.CutSuffix(line, []byte("\n"))
	if hadLF {
		return bytes.TrimSuffix(line, []byte("\r"))
	}
	return line
}
