package lockrun

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

func (s testServer) openPseudoTerminal() (controller, terminal *os.File) {
	controller, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	s.RequireNoError(err)
	s.Cleanup(func() { controller.Close() })
	s.RequireNoError(unix.IoctlSetPointerInt(int(controller.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(controller.Fd()), unix.TIOCGPTN)
	s.RequireNoError(err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	s.RequireNoError(err)
	return controller, terminal
}

func TestRun_CommandReadsTerminalAndIgnoresCtrlZ(t *testing.T) {
	s := newTestServer(t)
	controller, terminal := s.openPseudoTerminal()

	// A suite started in the background inherits an ignored SIGINT. Catching it here
	// restores the default disposition in child processes.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	cmd := s.newCommand("--ttl", "1m", "--", "sh", "-c", `while read line; do echo "read $line"; done`)
	cmd.Stdin = terminal
	cmd.Stdout = terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.RequireNoError(cmd.Start())
	s.RequireNoError(terminal.Close())
	output := bufio.NewReader(controller)
	for _, input := range []string{"one\n", ctrlZ + "one\n"} {
		_, err := io.WriteString(controller, input)
		for line := ""; err == nil && !strings.Contains(line, "read one"); {
			line, err = output.ReadString('\n')
		}
		s.RequireNoError(err)
	}
	_, err := io.WriteString(controller, ctrlC)
	s.RequireNoError(err)
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 128+2 {
		t.Fatalf("%v, expected exit code 130", cmd.ProcessState)
	}
	s.assertLockFree()
}
