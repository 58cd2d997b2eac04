// One process of a totally ordered multicast group.
//
// Grade it with:  tomcast lab grade -- go run process.go
//
// As it stands it delivers each update on arrival, so the processes disagree.
// Work through the TODOs. Standard output belongs to the grader: to debug, use
// log.Println, which the grader shows for the run that fails.
package main

import (
	"encoding/json"
	"log"
	"os"
)

// Message is what processes send each other. Add any fields you like.
type Message struct {
	Kind   string `json:"kind"` // "update" or "ack"
	Update string `json:"update"`
	Clock  int    `json:"clock"`           // the clock of the sender as it sent this
	Stamp  int    `json:"stamp,omitempty"` // the clock value in the timestamp of an update
}

// Process is created again for each run, so keep all state in it.
type Process struct {
	id, clock int
	processes []int
	reply     reply
	// TODO: a hold-back queue, and who has acknowledged each update.
}

func newProcess(id int, processes []int, clock int) *Process {
	return &Process{id: id, processes: processes, clock: clock}
}

// issue issues an update of our own, and returns its timestamp's clock value.
func (p *Process) issue(update string) int {
	p.clock++
	stamp := p.clock
	p.multicast(Message{Kind: "update", Update: update, Stamp: stamp})
	// TODO: queue it, with the timestamp (stamp, p.id), instead.
	p.deliver(update)
	p.ackAndDeliver()
	return stamp
}

func (p *Process) receive(from int, m Message) {
	// TODO: move the clock past m.Clock.
	if m.Kind == "update" {
		// TODO: queue it, with the timestamp (m.Stamp, from), instead.
		p.deliver(m.Update)
	}
	// TODO: record an ack.
	p.ackAndDeliver()
}

// ackAndDeliver sends the acks and makes the deliveries that have become possible.
// One delivery can enable more.
func (p *Process) ackAndDeliver() {
	// TODO: for each queued update, our own too, that the three conditions newly
	// allow: p.multicast(Message{Kind: "ack", Update: ...}), and count our ack.
	// TODO: deliver the head once every process has acknowledged it.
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

// The remaining code implements the grader's protocol.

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
