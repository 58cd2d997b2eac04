package grade

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tomcast/tomcast/clock"
)

// Limits on what a student's program may write.
const (
	maxLineBytes = 64 << 10
	maxClock     = 1 << 53 // the largest that every JSON library keeps exactly
)

type requestType string

const (
	requestInit    requestType = "init"
	requestIssue   requestType = "issue"
	requestReceive requestType = "receive"
)

// The message kinds that the hints interpret. Other kinds are allowed.
const (
	kindUpdate = "update"
	kindAck    = "ack"
)

// request is one line to a student's process.
type request struct {
	Seq  int         `json:"seq"`
	Type requestType `json:"type"`

	ID        clock.ProcessID   `json:"id,omitempty"`
	Processes []clock.ProcessID `json:"processes,omitempty"`
	Clock     *clock.Time       `json:"clock,omitempty"`

	Update string `json:"update,omitempty"`

	From    clock.ProcessID `json:"from,omitempty"`
	Message json.RawMessage `json:"message,omitempty"`
}

// reply is the one line that answers a request.
type reply struct {
	Seq     int         `json:"seq"`
	Clock   *clock.Time `json:"clock"`
	Stamp   *clock.Time `json:"stamp"`
	Send    []outgoing  `json:"send"`
	Deliver []string    `json:"deliver"`
}

type outgoing struct {
	To      clock.ProcessID `json:"to"`
	Message json.RawMessage `json:"message"`
	header  header
}

// header is the part of a message that the grader reads. The rest is the student's.
type header struct {
	Kind   string      `json:"kind"`
	Update string      `json:"update"`
	Clock  *clock.Time `json:"clock"`
}

func (h header) label() string {
	switch {
	case h.Kind == kindUpdate:
		return sanitizeText(h.Update, 24)
	case h.Update == "":
		return sanitizeText(h.Kind, 24)
	}
	return sanitizeText(h.Kind, 24) + "(" + sanitizeText(h.Update, 24) + ")"
}

func decodeJSON[T reply | header](data []byte, v *T) error {
	err := json.Unmarshal(data, v)
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		return fmt.Errorf("%q cannot be a JSON %s", typeErr.Field, typeErr.Value)
	}
	if err != nil {
		return errors.New("it is not one JSON object (debugging output belongs on standard error)")
	}
	return nil
}

// parseReply checks the form of a reply, in a group of the given size.
func parseReply(line []byte, req request, groupSize int) (r reply, err error) {
	if err := decodeJSON(line, &r); err != nil {
		return r, err
	}
	switch {
	case r.Seq != req.Seq:
		return r, fmt.Errorf(`"seq" must repeat the input's, %d: write exactly one line for each line read`, req.Seq)
	case r.Clock == nil || *r.Clock > maxClock:
		return r, errors.New(`it needs "clock", the process's Lamport clock`)
	case req.Type == requestIssue && r.Stamp == nil:
		return r, errors.New(`a reply to "issue" needs "stamp", the clock value of the update's timestamp`)
	case req.Type == requestInit && len(r.Send)+len(r.Deliver) > 0:
		return r, errors.New(`"init" starts a new run: forget the last one, and send and deliver nothing`)
	}
	for i := range r.Send {
		out := &r.Send[i]
		if out.To == 0 || int(out.To) > groupSize {
			return r, fmt.Errorf(`each item of "send" needs "to", a process from 1 to %d`, groupSize)
		}
		if err := decodeJSON(out.Message, &out.header); err != nil || out.header.Kind == "" || out.header.Clock == nil {
			return r, errors.New(`each item of "send" needs "message", an object with "kind" (text), "clock" (a number) and, if any, "update" (text)`)
		}
	}
	return r, nil
}
