package logstate

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
)

// testLog applies posts at consecutive indexes.
type testLog struct {
	*State
	lastIndex uint64
}

func (l *testLog) applyPost(post Post, count int) {
	payloads := make([][]byte, count)
	post.Frame(payloads, tomcast.MaxPayload)
	for _, payload := range payloads {
		l.lastIndex++
		l.Apply(tomcast.Message{Index: l.lastIndex, Payload: payload})
	}
}

func encodeSnapshot(t *testing.T, snapshot tomcast.Snapshot) []byte {
	var encoded bytes.Buffer
	testutil.RequireNoError(t, snapshot.Write(&encoded))
	return encoded.Bytes()
}

func takeSnapshot(t *testing.T, s *State) tomcast.Snapshot {
	snapshot, err := s.TakeSnapshot()
	testutil.RequireNoError(t, err)
	return snapshot
}

func TestIndex_FindsEveryMessageAcrossChunksJumpsAndRestores(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	log := testLog{State: New(100, 1<<30)}
	expected := map[string][]uint64{}
	for step := range 600 {
		topics := []string{"common", fmt.Sprint("rare", random.IntN(20))}
		count := 1
		if step%2 == 0 {
			topics = topics[:1]
			count = random.IntN(300) + 1
		}
		for _, topic := range topics {
			for offset := range uint64(count) {
				expected[topic] = append(expected[topic], log.lastIndex+1+offset)
			}
		}
		log.applyPost(Post{Topics: topics}, count)
		log.lastIndex += random.Uint64N(2) * random.Uint64N(3*maxSpan)
		if step == 100 {
			log.lastIndex += 1 << 50
		}
		if step%250 == 0 {
			testutil.RequireNoError(t, log.Restore(bytes.NewReader(encodeSnapshot(t, takeSnapshot(t, log.State)))))
		}
	}
	for topic, indexes := range expected {
		hashes := []TopicHash{HashTopic(topic), HashTopic("absent")}
		for after := uint64(0); len(indexes) > 0; {
			first, last, found := log.FindSpan(hashes, after, log.lastIndex)
			position, isMessage := slices.BinarySearch(indexes, last)
			if !found || first != indexes[0] || !isMessage || log.FindLast(hashes, first-1) != after {
				t.Fatalf("%s after %d: the span is %d to %d (%t), expected it to start at %d", topic, after, first, last, found, indexes[0])
			}
			after = last
			indexes = indexes[position+1:]
		}
	}
}

func TestIndex_BeyondItsLimitAsksForAScan(t *testing.T) {
	log := testLog{State: New(100, chunkBytes)}
	log.applyPost(Post{Topics: []string{"rare"}}, 1)
	log.applyPost(Post{Topics: []string{"common"}}, chunkPostings)
	first, last, found := log.FindSpan([]TopicHash{HashTopic("rare")}, 0, log.lastIndex)
	testutil.AssertEqual(t, "the span", []any{first, last, found}, []any{1, chunkPostings, true})
	testutil.AssertEqual(t, "the number of chunks", len(log.index.chunks), 1)
}

func TestSnapshot_IgnoresLaterPostsAndRefusesTruncation(t *testing.T) {
	log := testLog{State: New(100, 1<<30)}
	log.applyPost(Post{Topics: []string{"a", "b"}}, 2)
	log.applyPost(Post{Topics: []string{"a"}, HasCondition: true}, 2)
	snapshot := takeSnapshot(t, log.State)
	log.applyPost(Post{Topics: []string{"a"}}, 1)
	encoded := encodeSnapshot(t, snapshot)
	testutil.AssertEqual(t, "the digest changed", takeSnapshot(t, log.State).Digest() != snapshot.Digest(), true)

	for size := 1; size < len(encoded); size++ {
		if log.Restore(bytes.NewReader(encoded[:size])) == nil {
			t.Fatalf("the first %d of %d bytes were accepted", size, len(encoded))
		}
	}
	testutil.RequireNoError(t, log.Restore(bytes.NewReader(encoded)))
	testutil.AssertEqual(t, "the last index", log.GetLastIndex("a"), 2)
	testutil.AssertEqual(t, "the digest", takeSnapshot(t, log.State).Digest(), snapshot.Digest())
	testutil.AssertEqual(t, "rejected", []bool{log.IsRejected(2), log.IsRejected(3), log.IsRejected(4), log.IsRejected(5)}, "[false true true false]")

	testutil.RequireNoError(t, log.Restore(strings.NewReader("")))
	testutil.AssertEqual(t, "the topics of an empty snapshot", log.TopicCount(), 0)
}

func TestPrune_KeepsRejectionsForAsLongAsTheirKeys(t *testing.T) {
	log := testLog{State: New(100, 1<<30)}
	keys := []tomcast.Key{{}, {Name: "short"}, {Name: "long", TTL: time.Hour}}
	for _, key := range keys {
		log.applyPost(Post{Topics: []string{"a"}, HasCondition: true, IfLastIndex: 9, Key: key}, 1)
	}
	log.applyPost(Post{Topics: []string{"a"}, HasCondition: true, IfLastIndex: 9}, 2)
	assertResults := func(droppedIndex uint64, elapsed time.Duration, expected ...Result) {
		t.Helper()
		log.Prune(droppedIndex, time.Time{}.Add(elapsed))
		for i, key := range keys {
			result, _ := log.GetResult(uint64(i+1), key)
			testutil.AssertEqual(t, fmt.Sprintf("the result of key %q", key.Name), result, expected[i])
		}
	}
	assertResults(4, 2*time.Hour, Forgotten, ConditionFailed, ConditionFailed)
	testutil.AssertEqual(t, "the retained half of a batch is rejected", log.IsRejected(5), true)

	for offset := range uint64(tomcast.KeyWindow) {
		log.rejections.list = append(log.rejections.list, rejection{index: 100 + offset, count: 1, class: 1})
	}
	assertResults(5, time.Minute, Forgotten, ConditionFailed, ConditionFailed)
	assertResults(6, time.Hour, Forgotten, Forgotten, ConditionFailed)
}
