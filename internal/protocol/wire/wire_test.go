package wire

import (
	"bytes"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/tomcast/order"
)

// newSampleFrames returns one frame of each kind, in the order of the kinds.
func newSampleFrames() []Frame {
	voter := membership.Voter{Process: 2, Store: 1 << 60}
	epoch, voters := membership.Epoch{Counter: 300, Proposer: voter}, membership.VoterSet{{Process: 1, Store: 9}, voter}
	id := membership.EntryID{Epoch: epoch, Timestamp: clock.Timestamp{Time: 70000, Process: 2}}
	position := membership.Position{Entries: 5, Index: 9, Bytes: 1 << 33, Timestamp: id.Timestamp, Hash: 1<<64 - 1}
	view := membership.View{Group: 4, Epoch: epoch, Members: voters, Voters: voters, OldVoters: voters[:1], AppVersion: 3, RecoveredMicros: 8, BootstrappedMicros: 7}
	body := history.AppendMessage(history.AppendMessage(nil, nil), bytes.Repeat([]byte("x"), 300))
	entry := &history.Entry{
		EntryID: id, Session: history.Session{Sender: 9, ID: 6, Start: 3}, Sequence: 7, MessageCount: 2,
		Key: history.NewKey("k", 1, body), BodyChecksum: history.Checksum(body), Body: body,
	}
	digest := &StateDigest{1, 2, 3, 4, 5, true}
	return []Frame{
		&Status{
			Self: voter, Group: 4, Mode: ModeObserver, ConfiguredPeers: []clock.ProcessID{1, 2}, Links: []uint64{5}, Promised: epoch, Installed: epoch,
			Established: true, Phase: PhaseActive, Members: voters, Delivered: position, AppliedEntries: 4, Stall: DiskStalled, CaughtUp: true,
			Digest: digest, InitialDigest: digest, Timing: Timing{1, 2, 3, 4, []RoundTrip{{1, 5}}}, AckWatermark: membership.AckWatermark{Voter: voter, EntryID: id},
			FormerVoter: &history.FormerVoter{Voter: voter}, JoinRejection: JoinRejection{JoinMissingLink, 3}, Exclusion: "distant", EchoSentAt: 6,
		},
		&Order{epoch, 12, &order.Ack{Counts: []uint64{1, 0}, Issued: 2}, 3, entry},
		&Prepare{epoch, 4, voters, true},
		&Promise{epoch, membership.Promise{From: voter, Installed: view, Established: true, Delivered: position, DeliveredIn: epoch, Undelivered: []membership.EntryID{id}}},
		&PrepareReject{epoch},
		&Install{membership.Plan{View: view, DeliveredPrefix: position, Donor: 1, Undelivered: []membership.EntrySource{{EntryID: id, Holder: 2}}, Timestamp: id.Timestamp}},
		&InstallAck{epoch},
		&EntryRequest{epoch, 9, []membership.EntryID{id}},
		&EntryResponse{epoch, history.NewViewEntry(view, id.Timestamp)},
		&ReadProbe{epoch, 1},
		&ReadProbeAck{epoch, 1},
		&Fetch{1, position, true, true, 2, 3},
		&CatchUpEntry{1, true, entry},
		&SnapshotChunk{1, 2, 3, 0, true, []byte("abc")},
		&FetchDone{1, FetchStreaming},
		&Forward{epoch, entry},
		&ReadRequest{4},
		&ReadResponse{4, 5},
	}
}

func encodeFrame(frame Frame) []byte { return slices.Concat(new(Codec).Encode(frame, MaxVersion)) }

func TestCodec_DecodesEveryKindCompletelyOrNotAtAll(t *testing.T) {
	var c Codec
	for i, frame := range newSampleFrames() {
		encoded := encodeFrame(frame)
		if decoded, err := c.Decode(encoded); err != nil || !reflect.DeepEqual(decoded, frame) || frame.kind() != kind(i+1) {
			t.Errorf("%T was decoded as %+v: %v", frame, decoded, err)
		}
		for length := range len(encoded) {
			if _, err := c.Decode(encoded[:length]); err == nil {
				t.Errorf("the first %d bytes of a %T pass as a frame", length, frame)
			}
		}
		if _, err := c.Decode(append(encoded, 0)); err == nil {
			t.Errorf("a %T passes with a byte left over", frame)
		}
	}
	if count := len(newSampleFrames()); count != int(kindCount)-1 {
		t.Errorf("there are %d samples for %d kinds", count, kindCount-1)
	}
}

func TestCodec_RejectsCorruptBodyAndNewerVersion(t *testing.T) {
	for _, frame := range newSampleFrames() {
		encoded := encodeFrame(frame)
		if _, body := new(Codec).Encode(frame, MaxVersion); len(body) > 0 {
			encoded[len(encoded)-1]++
		} else {
			encoded[0] = MaxVersion + 1
		}
		if _, err := new(Codec).Decode(encoded); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("%T: got %v", frame, err)
		}
	}
}

// futureReadRequest is a ReadRequest from a release that has added a field.
type futureReadRequest struct {
	ReadRequest
	added uint64
}

func (f *futureReadRequest) Code(c *codec.Coder) {
	f.ReadRequest.Code(c)
	codec.Uint(c, &f.added)
}

func TestCodec_SkipsFieldsOfALaterRelease(t *testing.T) {
	decoded, err := new(Codec).Decode(encodeFrame(&futureReadRequest{ReadRequest{4}, 1 << 40}))
	if err != nil || !reflect.DeepEqual(decoded, &ReadRequest{4}) {
		t.Errorf("got %+v, %v", decoded, err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, frame := range newSampleFrames() {
		f.Add(encodeFrame(frame))
	}
	// Lengths of four billion, with nothing behind them.
	f.Add([]byte{MaxVersion, byte(kindEntryRequest), 0xc4, 9, 1, 1, 1, 1, 0xdd, 0xff, 0xff, 0xff, 0xff})
	f.Add([]byte{MaxVersion, byte(kindSnapshotChunk), 0xc6, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		frame, err := new(Codec).Decode(data)
		runtime.ReadMemStats(&after)
		// A byte can announce one list item, the largest of which takes 48.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(64*len(data)+64<<10) {
			t.Fatalf("%d bytes made it allocate %d", len(data), allocated)
		}
		if err != nil {
			return
		}
		if again, err := new(Codec).Decode(encodeFrame(frame)); err != nil || !reflect.DeepEqual(again, frame) {
			t.Fatalf("%+v was decoded as %+v: %v", frame, again, err)
		}
	})
}
