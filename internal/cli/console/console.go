// Package console writes results, progress, prompts and logs for an operator.
package console

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return isatty.IsTerminal(f.Fd()) || isatty.IsCygwinTerminal(f.Fd()) }

// ReplaceScreen clears a terminal and writes text. To any other file it appends text and an empty line.
func ReplaceScreen(f *os.File, text string) error {
	const moveHomeAndClear = "\x1b[H\x1b[J"
	if IsTerminal(f) {
		text = moveHomeAndClear + text
	}
	_, err := fmt.Fprintln(f, text)
	return err
}

// Confirm asks a question, and reports whether the answer was "yes".
func Confirm(in io.Reader, out io.Writer, question string) bool {
	fmt.Fprintf(out, "%s Type yes to continue: ", question)
	answer, _ := bufio.NewReader(in).ReadString('\n') // end of input means no
	return strings.EqualFold(strings.TrimSpace(answer), "yes")
}
