package engine_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
)

var update = flag.Bool("update", false, "rewrite the output in testdata/*.txt")

// TestScripts runs the lessons in testdata. In a script, a line that starts with "> " is a
// command, the indented lines after it are its expected output, and the rest is commentary.
//
//	start ID...      starts nodes, and links them to the running ones
//	crash ID         cuts a node's power
//	wipe ID          empties a stopped node's disk
//	send ID TEXT     proposes a message
//	read ID          begins a linearizable read
//	remove ID VOTER  proposes the removal of a voter
//	isolate ID       silently drops a node's frames, until "reconnect ID"
//	pause-disk ID    delays a node's writes, until "resume-disk ID"
//	wait DURATION    advances the clock, which otherwise stands still
//	status           prints each node's role
//
// The prefix "trace" also prints every frame but heartbeats, and "quiet" prints nothing.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d scripts in testdata: %v", len(paths), err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			expected, err := os.ReadFile(path)
			testutil.RequireNoError(t, err)
			actual := runScript(t, string(expected))
			if *update {
				testutil.RequireNoError(t, os.WriteFile(path, []byte(actual), 0o644))
			} else if actual != string(expected) {
				t.Errorf("the transcript differs from %s; to see how, run with -update and then git diff:\n%s", path, actual)
			}
		})
	}
}

func runScript(t *testing.T, script string) string {
	c := &cluster{t: t, now: time.Millisecond}
	for i := range 4 {
		c.nodes = append(c.nodes, &node{id: clock.ProcessID(i + 1), disk: vfs.NewMem()})
	}
	var transcript strings.Builder
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(line, "    ") {
			transcript.WriteString(line)
		}
		command, isCommand := strings.CutPrefix(line, "> ")
		if !isCommand {
			continue
		}
		command, isQuiet := strings.CutPrefix(command, "quiet ")
		command, c.tracesFrames = strings.CutPrefix(command, "trace ")
		c.output.Reset()
		words := strings.Fields(command)
		c.runCommand(words[0], words[1:])
		c.runUntilIdle()
		if !isQuiet {
			transcript.WriteString(c.output.String())
		}
	}
	return transcript.String()
}

func (c *cluster) parseNode(word string) *node {
	id, err := strconv.Atoi(word)
	testutil.RequireNoError(c.t, err)
	return c.nodes[id-1]
}

func (c *cluster) runCommand(name string, args []string) {
	switch name {
	case "start":
		for _, arg := range args {
			c.start(c.parseNode(arg))
		}
	case "wait":
		duration, err := time.ParseDuration(args[0])
		testutil.RequireNoError(c.t, err)
		c.advanceClock(duration)
	case "status":
		for _, n := range c.listRunning() {
			c.printf("n%d %s", n.id, describeRole(n.engine.Report()))
		}
	default:
		c.runNodeCommand(name, c.parseNode(args[0]), args[1:])
	}
}

func (c *cluster) runNodeCommand(name string, n *node, args []string) {
	switch name {
	case "crash":
		c.stop(n)
	case "wipe":
		n.disk = vfs.NewMem()
	case "send":
		n.engine.Propose(engine.Proposal{MessageCount: 1, Body: history.AppendMessage(nil, []byte(args[0]))})
	case "read":
		n.engine.RequestRead()
	case "remove":
		voter, _ := n.engine.Report().View.Voters.Find(c.parseNode(args[0]).id)
		n.engine.Propose(engine.Proposal{Kind: history.Removal, Body: codec.Encode(&voter)})
	case "isolate":
		n.isIsolated = true
	case "reconnect":
		n.isIsolated = false
		c.connect(n)
	case "pause-disk", "resume-disk":
		n.isDiskPaused = name == "pause-disk"
	default:
		c.t.Fatalf("unknown command %q", name)
	}
}

func describeRole(report engine.Report) string {
	switch {
	case !report.Ready:
		return fmt.Sprintf("is not ready: %s", report.Waiting.Reason)
	case report.Phase == wire.PhaseActive:
		return fmt.Sprintf("is a member of %v, with voters %v", report.Members.Processes(), report.View.Voters.Processes())
	}
	return fmt.Sprintf("follows n%d, excluded as %s", report.Upstream, report.Exclusion)
}

func describeEvent(event engine.Event) string {
	switch event.Kind {
	case engine.EventViewEstablished:
		return fmt.Sprintf("establishes view %v", event.Members)
	case engine.EventViewEnded:
		return fmt.Sprintf("ends its view: %s (n%d)", event.Cause, event.Peer)
	}
	return fmt.Sprintf("reports %s", event.Kind)
}

func describeEntry(entry *history.Entry) string {
	if entry.Kind != history.Messages {
		return "(protocol entry)"
	}
	payload, _ := history.NextMessage(entry.Body)
	return fmt.Sprintf("%q", payload)
}

func describeFrame(frame wire.Frame) string {
	name := strings.TrimPrefix(fmt.Sprintf("%T", frame), "*wire.")
	switch frame := frame.(type) {
	case *wire.Prepare:
		return fmt.Sprintf("%s members %v", name, frame.Members.Processes())
	case *wire.Promise:
		return fmt.Sprintf("%s with %d undelivered", name, len(frame.Undelivered))
	case *wire.Install:
		return fmt.Sprintf("%s with %d undelivered", name, len(frame.Undelivered))
	case *wire.Order:
		if frame.Entry == nil {
			return name + " ack"
		}
		return name + " update " + describeEntry(frame.Entry)
	case *wire.Forward:
		return name + " " + describeEntry(frame.Entry)
	case *wire.CatchUpEntry:
		return name + " " + describeEntry(frame.Entry)
	}
	return name
}
