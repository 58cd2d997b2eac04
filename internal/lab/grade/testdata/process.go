// A model solution: held acks, by the three conditions on whole timestamps.
package main

import (
	"cmp"
	"encoding/json"
	"log"
	"os"
	"slices"
)

// Message is what processes send each other. Add any fields you like.
type Message struct {
	Kind   string `json:"kind"` // "update" or "ack"
	Update string `json:"update"`
	Clock  int    `json:"clock"`           // the clock of the sender as it sent this
	Stamp  int    `json:"stamp,omitempty"` // the clock value in the timestamp of an update
}

type entry struct {
	stamp, issuer int
	update        string
}

type Process struct {
	id, clock int
	processes []int
	reply     reply
	queue     []entry          // earliest first
	acks      map[string][]int // apart from the queue: an ack may come first
}

func newProcess(id int, processes []int, clock int) *Process {
	return &Process{id: id, processes: processes, clock: clock, acks: map[string][]int{}}
}

func (p *Process) issue(update string) int {
	p.clock++
	stamp := p.clock
	p.multicast(Message{Kind: "update", Update: update, Stamp: stamp})
	p.queue = append(p.queue, entry{stamp, p.id, update})
	p.ackAndDeliver()
	return stamp
}

func (p *Process) receive(from int, m Message) {
	p.clock = max(p.clock, m.Clock) + 1
	if m.Kind == "update" {
		p.queue = append(p.queue, entry{m.Stamp, from, m.Update})
	} else {
		p.acks[m.Update] = append(p.acks[m.Update], from)
	}
	p.ackAndDeliver()
}

func (p *Process) ackAndDeliver() {
	slices.SortFunc(p.queue, func(a, b entry) int { return cmp.Or(a.stamp-b.stamp, a.issuer-b.issuer) })
	for len(p.queue) > 0 {
		// The three conditions come to this: ack up to our own first pending update.
		for _, e := range p.queue {
			if !slices.Contains(p.acks[e.update], p.id) {
				p.acks[e.update] = append(p.acks[e.update], p.id)
				p.multicast(Message{Kind: "ack", Update: e.update})
			}
			if e.issuer == p.id {
				break
			}
		}
		if len(p.acks[p.queue[0].update]) < len(p.processes) {
			return
		}
		p.deliver(p.queue[0].update)
		p.queue = p.queue[1:]
	}
}

// multicast sends a message to every other process, as one event.
func (p *Process) multicast(m Message) {
	p.clock++
	m.Clock = p.clock
	for _, to := range p.processes {
		if to != p.id {
			p.reply.Send = append(p.reply.Send, envelope{to, m})
		}
	}
}

func (p *Process) deliver(update string) { p.reply.Deliver = append(p.reply.Deliver, update) }

// The rest talks to the grader.

type request struct {
	Seq, ID, Clock, From int
	Type, Update         string
	Processes            []int
	Message              Message
}

type envelope struct {
	To      int     `json:"to"`
	Message Message `json:"message"`
}

type reply struct {
	Seq     int        `json:"seq"`
	Clock   int        `json:"clock"`
	Stamp   int        `json:"stamp,omitempty"`
	Send    []envelope `json:"send"`
	Deliver []string   `json:"deliver"`
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var p *Process
	for in.More() {
		var r request
		if err := in.Decode(&r); err != nil {
			log.Fatal(err)
		}
		switch r.Type {
		case "init":
			p = newProcess(r.ID, r.Processes, r.Clock)
		case "issue":
			p.reply.Stamp = p.issue(r.Update)
		case "receive":
			p.receive(r.From, r.Message)
		}
		p.reply.Seq, p.reply.Clock = r.Seq, p.clock
		if err := out.Encode(p.reply); err != nil {
			log.Fatal(err)
		}
		p.reply = reply{}
	}
}
