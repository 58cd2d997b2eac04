package scenario

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"io"
	"strings"
)

// EncodeToken compresses the scenario, including its schedule, into URL-safe text.
func (s *Scenario) EncodeToken() string {
	var compressed bytes.Buffer
	writer := zlib.NewWriter(&compressed)
	_, _ = writer.Write(s.YAML()) // writes to a bytes.Buffer cannot fail
	_ = writer.Close()
	return base64.RawURLEncoding.EncodeToString(compressed.Bytes())
}

// DecodeToken reverses [Scenario.EncodeToken].
func DecodeToken(token string) (*Scenario, error) {
	var data []byte
	reader, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(token)))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, MaxFileBytes+1))
	}
	if err != nil {
		return nil, errors.New("this link is corrupt or truncated: copy the complete link again")
	}
	return Parse(data)
}
