package httpapi

import "github.com/tomcast/tomcast/clock"

// Limits of one post. Package messages checks at compile time that they equal the node's.
const (
	MaxPayloadBytes  = 16 << 20
	MaxBatchMessages = 1 << 16
)

// Receipt is the response to a post. The messages of a batch are at consecutive
// indexes, starting at Index.
type Receipt struct {
	Index     uint64          `json:"index"`
	Timestamp clock.Timestamp `json:"timestamp"`
	Count     int             `json:"count,omitempty"`
}
