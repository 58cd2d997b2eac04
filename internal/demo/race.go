package demo

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/examples/bank"
	"github.com/tomcast/tomcast/internal/demo/procs"
	"github.com/tomcast/tomcast/tomcast/order"
)

// ConcurrentUpdates are the two updates of the first race.
var ConcurrentUpdates = []struct {
	Site        clock.ProcessID
	Command     bank.Command
	Description string
}{
	{1, bank.Deposit(AccountNames[0], 100*bank.Dollar), "deposits $100"},
	{2, bank.Interest(AccountNames[0], bank.Percent), "adds 1% interest"},
}

// mixedCommandsPerSite is how many commands each site submits in the second race.
const mixedCommandsPerSite = 1000

func (d *demo) runTwoUpdates() error {
	timestamps, err := d.issueConcurrently()
	if err != nil {
		return err
	}
	states, err := callAllSites[SiteState](d, "GetState", len(ConcurrentUpdates))
	if err != nil {
		return err
	}
	d.recordBalances(states)
	d.printTwoUpdates(timestamps, states)
	if d.mode == Ordered && !allChecksumsEqual(states) {
		return ErrDisagree
	}
	return nil
}

// issueConcurrently pauses every link until both updates have been issued, so that they
// are concurrent however loaded the machine is. It returns their timestamps.
func (d *demo) issueConcurrently() ([]clock.Timestamp, error) {
	if err := d.setAllNetworksPaused(true); err != nil {
		return nil, err
	}
	var timestamps []clock.Timestamp
	for _, update := range ConcurrentUpdates {
		timestamp, err := procs.Call[clock.Timestamp](d.ctx, d.group, update.Site, "Issue", update.Command)
		if err != nil {
			return nil, err
		}
		timestamps = append(timestamps, timestamp)
	}
	return timestamps, d.setAllNetworksPaused(false)
}

func (d *demo) setAllNetworksPaused(paused bool) error {
	for _, id := range d.group.IDs() {
		if err := d.group.SetNetworkPaused(d.ctx, id, paused); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) printTwoUpdates(timestamps []clock.Timestamp, states []SiteState) {
	d.printLine("Three sites hold Alice's %s. Two updates cross on the network:", InitialBalance.Dollars())
	if d.mode == Unordered {
		timestamps = nil
	}
	var descriptions []string
	heading := []string{"Site", "PID"}
	for i, update := range ConcurrentUpdates {
		descriptions = append(descriptions, SiteNames[update.Site]+" "+update.Description)
		if timestamps != nil {
			descriptions[i] += " (at " + timestamps[i].String() + ")"
			heading = append(heading, "Ack of "+timestamps[i].String())
		}
	}
	d.printLine("%s.", strings.Join(descriptions, " while "))

	rows := [][]string{append(heading, "First", "Balance")}
	for i, id := range d.group.IDs() {
		row := []string{SiteNames[id], strconv.Itoa(d.group.PID(id))}
		for _, timestamp := range timestamps {
			row = append(row, ExplainAck(states[i].Acks[timestamp]))
		}
		first := states[i].History[1].Op // after the account's opening
		rows = append(rows, append(row, string(first), states[i].Balances[0].Dollars()))
	}
	d.printTable(rows)
	if timestamps != nil {
		d.printLine("A site acks an update if (1) it has no other of its own pending, (2) its own")
		d.printLine("are all later, or (3) its earlier ones have now been delivered.\n")
	}
}

// ExplainAck summarizes a site's successive decisions on the ack of one update.
func ExplainAck(conditions []order.Condition) string {
	if len(conditions) == 0 {
		return "none"
	}
	last := conditions[len(conditions)-1]
	if last != order.Withheld && slices.Contains(conditions, order.Withheld) {
		return "held, then " + last.String()
	}
	return last.String()
}

func (d *demo) runMixedCommands() error {
	total := mixedCommandsPerSite * len(SiteNames)
	d.printLine("Then %s mixed commands race, from all three at once:", formatCount(total))
	if _, err := callAllSites[procs.None](d, "SendMixedCommands", mixedCommandsPerSite); err != nil {
		return err
	}
	states, err := callAllSites[SiteState](d, "GetState", len(ConcurrentUpdates)+total)
	if err != nil {
		return err
	}
	d.printBalances(states)
	switch {
	case allChecksumsEqual(states):
		d.printLine("All three agree.")
	case d.mode == Unordered:
		d.printLine("The sites disagree: each applied the same commands, in the order they arrived.")
	default:
		return ErrDisagree
	}
	return nil
}
