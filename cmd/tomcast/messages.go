package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/internal/cli/console"
	"github.com/tomcast/tomcast/internal/cli/flags"
	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/tomcast/client"
)

type sendCommand struct {
	Message     *string       `arg:"" optional:"" help:"One message. Without it, each line of standard input is one."`
	Topic       []string      `sep:"none" placeholder:"NAME" help:"Put the messages in this topic. Repeat it for several."`
	IfLastIndex *uint64       `placeholder:"INDEX" help:"Send the one message only if this is the topic's last index, or 0 and it has none."`
	Key         string        `placeholder:"KEY" help:"An idempotency key for the one message, to make the command safe to run again."`
	KeyTTL      time.Duration `name:"key-ttl" placeholder:"DURATION" help:"The least time for which the group remembers --key, up to 24h. Default: 2m."`
	remote      `embed:""`
}

func (c *sendCommand) validateFlags() error {
	switch {
	case c.Key != "" && c.Message == nil:
		return usageError("--key goes with one message, given as an argument")
	case c.IfLastIndex != nil && (c.Message == nil || len(c.Topic) != 1):
		return usageError("--if-last-index goes with one --topic and one message, given as an argument")
	case c.KeyTTL != 0 && c.Key == "":
		return usageError("--key-ttl goes with --key")
	case c.KeyTTL < 0 || c.KeyTTL > tomcast.MaxKeyTTL:
		return usageError(fmt.Sprintf("--key-ttl is %v: expected a positive duration of at most 24h", c.KeyTTL))
	}
	return validateTopics(c.Topic, httpapi.MaxTopicsPerMessage)
}

func validateTopics(topics []string, maxCount int) error {
	_, err := httpapi.NormalizeTopics(topics, maxCount)
	if err != nil {
		return usageError("--topic: " + err.Error())
	}
	return nil
}

func (c *sendCommand) Run(ctx context.Context) error {
	err := c.validateFlags()
	if err != nil {
		return err
	}
	group, err := c.NewLogClient()
	if err != nil {
		return err
	}
	send := c.sendMessage
	if c.Message == nil {
		send = c.sendLines
	}
	sent, err := send(ctx, group)
	return errors.Join(err, c.print(sent, console.FormatSent(sent, err != nil)))
}

func (c *sendCommand) sendMessage(ctx context.Context, group *client.Client) (client.Sent, error) {
	index, err := group.Send(ctx, []byte(*c.Message), client.SendOptions{Topics: c.Topic, IfLastIndex: c.IfLastIndex, Key: c.Key, KeyTTL: c.KeyTTL})
	switch {
	case httpapi.MayHaveTakenEffect(err):
		return client.Sent{InDoubt: 1}, err
	case err != nil:
		return client.Sent{}, err
	}
	return client.Sent{Count: 1, Bytes: int64(len(*c.Message)), First: index, Last: index}, nil
}

func (c *sendCommand) sendLines(ctx context.Context, group *client.Client) (client.Sent, error) {
	progress := console.NewProgress("Delivered")
	defer progress.Clear()
	return group.SendLines(ctx, os.Stdin, c.Topic, func(s client.Sent) {
		if !console.IsTerminal(os.Stdin) {
			progress.Show(console.FormatCount(s.Count, "message") + ", " + humanize.IBytes(uint64(s.Bytes)))
		}
	})
}

type tailCommand struct {
	Topic   []string `sep:"none" placeholder:"NAME" help:"Print only the messages of this topic. Repeat it for several."`
	After   uint64   `xor:"start" placeholder:"INDEX" help:"Start after this index."`
	Last    *uint64  `xor:"start" short:"n" placeholder:"COUNT" help:"Start with the last COUNT messages. With 0 and -f, print only new ones."`
	Since   string   `xor:"start" placeholder:"TIME" help:"Start at a time such as 2027-01-31T09:00:00Z, or an age such as 10m."`
	Follow  bool     `short:"f" help:"Keep printing messages as they are delivered."`
	Stale   bool     `help:"Print a node's own copy, which may be behind, without asking the group."`
	Indexes bool     `short:"i" help:"Put each message's index and a tab before it."`
	Raw     bool     `help:"Do not escape control codes. Not for a terminal."`
	remote  `embed:""`
}

func (c *tailCommand) getReadOptions() (client.ReadOptions, error) {
	options := client.ReadOptions{Topics: c.Topic, After: c.After, Last: c.Last, Follow: c.Follow, Stale: c.Stale}
	if c.Follow {
		options.OnOutage = func(err error) {
			fmt.Fprintf(os.Stderr, "tomcast: no node can continue the stream; retrying for up to %v:\n%s\n", c.Timeout, console.Escape(err.Error()))
		}
		options.OnRecovery = func() { fmt.Fprintln(os.Stderr, "tomcast: the stream has resumed") }
	}
	err := validateTopics(c.Topic, httpapi.MaxTopicsPerRead)
	if err == nil {
		options.Since, err = flags.ParseSince(c.Since, time.Now())
	}
	return options, err
}

func (c *tailCommand) Run(ctx context.Context) error {
	if c.Raw && console.IsTerminal(os.Stdout) {
		return usageError("--raw would let a message take over this terminal: send the output to a file or a pipe")
	}
	options, err := c.getReadOptions()
	if err != nil {
		return err
	}
	group, err := c.NewLogClient()
	if err != nil {
		return err
	}
	printer := console.Printer{JSON: c.JSON, Raw: c.Raw, Indexes: c.Indexes}.To(os.Stdout)
	options.OnIdle = printer.Flush
	for message, readErr := range group.Read(ctx, options) {
		err = readErr
		if err == nil {
			err = printer.Message(&message)
		}
		if err != nil {
			break
		}
	}
	flushErr := printer.Flush()
	if err == nil || c.Follow && ctx.Err() != nil { // a signal is the normal end of --follow
		return flushErr
	}
	apiError, ok := errors.AsType[*client.Error](err)
	if ok && apiError.Code == client.Dropped && apiError.Resume != nil {
		return fmt.Errorf("%w; to continue without them, give --after %d", err, *apiError.Resume)
	}
	return err
}
