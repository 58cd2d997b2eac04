package client

import (
	"bufio"
	"errors"
	"io"
)

var errLineTooLong = errors.New("the line is too long")

// lineReader reads lines up to a limit, and copies only those that overflow its
// buffer. Unlike bufio.Scanner it does not search a long line again after every
// read, and it distinguishes a truncated last line from a complete one.
type lineReader struct {
	reader       *bufio.Reader
	maxLineBytes int
	longLine     []byte
}

func newLineReader(r io.Reader, maxLineBytes int) *lineReader {
	return &lineReader{reader: bufio.NewReaderSize(r, 256<<10), maxLineBytes: maxLineBytes}
}

// readLine returns a line with its newline, valid until the next call. With an
// error it returns the incomplete line.
func (r *lineReader) readLine() ([]byte, error) {
	fragment, err := r.reader.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return fragment, err
	}
	r.longLine = append(r.longLine[:0], fragment...)
	for errors.Is(err, bufio.ErrBufferFull) {
		if len(r.longLine) > r.maxLineBytes {
			return nil, errLineTooLong
		}
		fragment, err = r.reader.ReadSlice('\n')
		r.longLine = append(r.longLine, fragment...)
	}
	return r.longLine, err
}
