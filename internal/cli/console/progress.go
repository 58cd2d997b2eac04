package console

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
)

const progressInterval = 250 * time.Millisecond

// Progress keeps one line on standard error up to date, if that is a terminal
// and the work takes long. As a writer, it counts bytes.
type Progress struct {
	label      string
	nextUpdate time.Time // zero if it is never shown
	shownWidth int
	bytes      uint64
}

// NewProgress returns a Progress that is first shown after progressInterval.
func NewProgress(label string) *Progress {
	p := &Progress{label: label}
	if IsTerminal(os.Stderr) {
		p.nextUpdate = time.Now().Add(progressInterval)
	}
	return p
}

// Show replaces the line.
func (p *Progress) Show(text string) {
	if !p.nextUpdate.IsZero() && time.Now().After(p.nextUpdate) {
		p.shownWidth, _ = fmt.Fprintf(os.Stderr, "\r%-*s", max(p.shownWidth-1, 0), p.label+" "+text)
		p.nextUpdate = time.Now().Add(progressInterval)
	}
}

func (p *Progress) Write(b []byte) (int, error) {
	p.bytes += uint64(len(b))
	p.Show(humanize.IBytes(p.bytes))
	return len(b), nil
}

// Clear removes the line, and resets the byte count.
func (p *Progress) Clear() {
	if p.shownWidth > 0 {
		fmt.Fprintf(os.Stderr, "\r%*s\r", p.shownWidth-1, "")
	}
	p.shownWidth = 0
	p.bytes = 0
}
