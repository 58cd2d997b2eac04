package live

import (
	"fmt"
	"strings"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo"
	"github.com/tomcast/tomcast/internal/httpapi/bankapi"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/statemachine"
	"github.com/tomcast/tomcast/tomcast"
)

// AckState is what a site knows of one member's ack.
type AckState string

// The states of an ack.
const (
	AckReceived AckState = "acked"
	AckMissing  AckState = "missing"
	// AckHeld is the site's own ack, while an earlier update of its own is pending.
	AckHeld AckState = "held"
	// AckEarly is a post-dated ack that names an update that has not arrived.
	AckEarly AckState = "early"
)

// QueuedUpdate is one update in a hold-back queue.
type QueuedUpdate struct {
	Timestamp   clock.Timestamp `json:"timestamp"`
	Description string          `json:"description"`
	// IsCommand is false for probes and for the protocol's own entries.
	IsCommand bool `json:"isCommand"`
	// Acks has an entry for each member of the view.
	Acks map[clock.ProcessID]AckState `json:"acks"`
}

func describeQueuedUpdate(update engine.QueuedUpdate) (QueuedUpdate, error) {
	described := QueuedUpdate{Timestamp: update.Timestamp, Acks: map[clock.ProcessID]AckState{}}
	for state, ids := range map[AckState][]clock.ProcessID{AckReceived: update.Acked, AckEarly: update.Early, AckMissing: update.Missing} {
		for _, id := range ids {
			described.Acks[id] = state
		}
	}
	if !update.HeldFor.IsZero() {
		described.Acks[update.HeldFor.Process] = AckHeld
	}
	if update.Entry.Kind != history.Messages {
		described.Description = "protocol entry"
		return described, nil
	}
	commands, err := decodeCommands(update.Entry)
	switch {
	case len(commands) == 0:
		described.Description = "latency probe"
	case len(commands) == 1:
		described.Description = bankapi.FormatCommand(commands[0])
	default:
		described.Description = fmt.Sprintf("%d commands", len(commands))
	}
	described.IsCommand = len(commands) > 0
	return described, err
}

// commandCollector is a state machine that only keeps its commands, other than probes.
type commandCollector struct{ Commands []bank.Command }

func (c *commandCollector) Apply(command bank.Command) struct{} {
	if command != probeCommand {
		c.Commands = append(c.Commands, command)
	}
	return struct{}{}
}

// decodeCommands returns the bank commands in an undelivered batch.
func decodeCommands(entry *history.Entry) ([]bank.Command, error) {
	collector := new(commandCollector)
	machine, err := statemachine.New[commandCollector, bank.Command, struct{}](statemachine.Config{}, collector)
	for batch := entry.Body; len(batch) > 0 && err == nil; {
		var message tomcast.Message
		message.Payload, batch = history.NextMessage(batch)
		err = machine.Deliver(message)
	}
	return collector.Commands, err
}

func describeWaiting(waiting *tomcast.Waiting) string {
	var names []string
	for _, id := range waiting.For {
		names = append(names, demo.SiteNames[id])
	}
	reason := strings.ReplaceAll(waiting.Code, "_", " ")
	if names == nil {
		return "Waiting: " + reason + "."
	}
	return "Waiting for " + strings.Join(names, " and ") + ": " + reason + "."
}
