package console

import (
	"bufio"
	"encoding/base64"
	"io"
	"strconv"
	"strings"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast/client"
)

// Printer writes a stream of messages, one a line.
type Printer struct {
	// JSON prints the server's lines; Raw leaves payloads unescaped; Indexes
	// puts an index and a tab before each.
	JSON, Raw, Indexes bool

	*bufio.Writer
	line    []byte
	encoder httpapi.LineEncoder
}

// To returns a copy of the printer that writes to w. Flush it when done.
func (p Printer) To(w io.Writer) *Printer {
	p.Writer = bufio.NewWriterSize(w, 256<<10)
	return &p
}

// Message prints one message.
func (p *Printer) Message(m *client.Message) error {
	p.line = p.line[:0]
	if p.Indexes && !p.JSON {
		p.line = append(strconv.AppendUint(p.line, m.Index, 10), '\t')
	}
	switch {
	case p.JSON:
		p.appendJSON(m)
	case p.Raw:
		p.line = append(p.line, m.Payload...)
	default:
		p.line = AppendEscaped(p.line, m.Payload)
	}
	p.line = append(p.line, '\n')
	_, err := p.Write(p.line)
	return err
}

func (p *Printer) appendJSON(m *client.Message) {
	p.line = p.encoder.AppendMetadata(p.line, m.Index, httpapi.NewOrigin(m.Timestamp, m.Time, m.Sender), []byte(strings.Join(m.Topics, ",")))
	p.line = base64.StdEncoding.AppendEncode(append(p.line, httpapi.DataPrefix...), m.Payload)
	p.line = append(p.line, httpapi.DataSuffix...)
}
