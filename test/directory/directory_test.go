// Package directory_test tests nodes and the offline functions on real directories.
package directory_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/logstore"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

const retainBytes = 64 << 10

func newConfig(network transport.Network, id clock.ProcessID, nodeCount int, dir string) tomcast.Config {
	peers := map[clock.ProcessID]string{}
	for i := 1; i <= nodeCount; i++ {
		peers[clock.ProcessID(i)] = fmt.Sprint("node", i)
	}
	return tomcast.Config{ID: id, Peers: peers, Dir: dir, Network: network, Retain: retainBytes}
}

func newSingleConfig(dir string) tomcast.Config { return newConfig(transport.NewMemory(), 1, 1, dir) }

func openNode(t *testing.T, cfg tomcast.Config) *tomcast.Node {
	t.Helper()
	node, err := tomcast.Open(cfg)
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { node.Close() })
	return node
}

func sendMessages(t *testing.T, node *tomcast.Node, count int) {
	t.Helper()
	for range count {
		_, err := node.Multicast(t.Context(), bytes.Repeat([]byte("m"), 4<<10))
		testutil.RequireNoError(t, err)
	}
}

// countMessages returns the number of messages after an index, and verifies their payloads.
func countMessages(t *testing.T, node *tomcast.Node, after uint64) (count int) {
	t.Helper()
	testutil.RequireNoError(t, node.Barrier(t.Context()))
	for reader := node.History(after); ; count++ {
		message, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return count
		}
		testutil.RequireNoError(t, err)
		if bytes.Count(message.Payload, []byte("m")) != 4<<10 {
			t.Fatalf("message %d is %.20q", message.Index, message.Payload)
		}
	}
}

func TestInspect_ChangesNoFile(t *testing.T) {
	dir := t.TempDir()
	node := openNode(t, newSingleConfig(dir))
	sendMessages(t, node, 2)
	testutil.RequireNoError(t, errors.Join(node.Checkpoint(t.Context()), node.Close()))
	fs := storagetest.LoadDirectory(t, dir)
	fs.FlipBit(storagetest.ListFiles(t, fs, "snap-")[0], 200)
	testutil.RequireNoError(t, errors.Join(fs.Remove("LOCK"), vfs.WriteFile(fs, "tmp-own", nil)))

	dir = storagetest.SaveDirectory(t, fs)
	stored, err := tomcast.Inspect(dir)
	testutil.RequireNoError(t, err)
	if after := storagetest.LoadDirectory(t, dir); stored.Index != 2 || !maps.Equal(storagetest.ReadFiles(t, after), storagetest.ReadFiles(t, fs)) {
		t.Errorf("index %d; the files were %v and are %v", stored.Index, storagetest.ListFiles(t, fs, ""), storagetest.ListFiles(t, after, ""))
	}
}

func TestOfflineFailure_LeavesNothingBehind(t *testing.T) {
	node := openNode(t, newSingleConfig(t.TempDir()))
	sendMessages(t, node, 2)
	var stream bytes.Buffer
	_, err := node.Backup(&stream)
	testutil.RequireNoError(t, err)
	truncated := stream.Bytes()[:stream.Len()-1]

	parent := t.TempDir()
	for _, dir := range []string{parent, filepath.Join(parent, "new", "data")} {
		_, restoreErr := tomcast.Restore(dir, 0, bytes.NewReader(truncated))
		testutil.RequireErrorIs(t, restoreErr, tomcast.ErrCorrupt)
		_, recoverErr := tomcast.Recover(dir)
		entries, err := os.ReadDir(parent)
		if recoverErr == nil || err != nil || len(entries) > 0 {
			t.Errorf("%s: Recover returned %v; the parent holds %v: %v", dir, recoverErr, entries, err)
		}
	}
}

func TestMarkRestored_KeepsLastMessagesForRecover(t *testing.T) {
	dir := t.TempDir()
	node := openNode(t, newSingleConfig(dir))
	sendMessages(t, node, 3)
	testutil.RequireNoError(t, node.Close())

	// A disk image taken after a delivery, and before the sync of its commit record.
	fs := storagetest.LoadDirectory(t, dir)
	store, recovered, err := logstore.Open(fs, membership.Voter{}, logstore.Options{SegmentBytes: 1 << 20})
	testutil.RequireNoError(t, err)
	entry := storagetest.NewEntry(recovered.State.Installed.Epoch, 1, strings.Repeat("m", 4<<10))
	entry.Session = history.Session{Sender: 1, ID: 1, Start: recovered.Metadata.Entries}
	entry.Timestamp.Time += recovered.Metadata.Timestamp.Time
	_, err = store.Write([]engine.StorageOp{{Entry: entry, SyncSequence: 1}})
	testutil.RequireNoError(t, err)
	dir = storagetest.SaveDirectory(t, fs)

	for range 2 {
		stored, err := tomcast.MarkRestored(dir)
		if err != nil || stored.Index != 3 || stored.Undelivered != 1 {
			t.Errorf("MarkRestored returned %+v, expected index 3 and 1 undelivered: %v", stored, err)
		}
	}
	_, err = tomcast.Recover(dir)
	testutil.RequireNoError(t, err)
	if count := countMessages(t, openNode(t, newSingleConfig(dir)), 0); count != 4 {
		t.Errorf("%d messages after the recovery, expected 4", count)
	}
}

func TestBackup_IgnoresPayloadModifiedByDeliver(t *testing.T) {
	cfg := newSingleConfig(t.TempDir())
	cfg.Deliver = func(message tomcast.Message) { clear(message.Payload) }
	node := openNode(t, cfg)
	sendMessages(t, node, 3)
	var stream bytes.Buffer
	_, err := node.Backup(&stream)
	testutil.RequireNoError(t, err)
	stored, err := tomcast.Restore(t.TempDir(), 0, &stream)
	testutil.RequireNoError(t, err)
	if count := countMessages(t, node, 0); count != 3 || stored.Index != 3 {
		t.Errorf("History has %d messages and the backup %d, expected 3", count, stored.Index)
	}
}

func TestOpen_RefillsAfterRandomCorruption(t *testing.T) {
	synctest.Test(t, testRefillAfterRandomCorruption) // virtual time: a slow disk causes no timeout
}

func testRefillAfterRandomCorruption(t *testing.T) {
	const messageCount = 50
	network := transport.NewMemory()
	dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	var nodes []*tomcast.Node
	for i, dir := range dirs {
		nodes = append(nodes, openNode(t, newConfig(network, clock.ProcessID(i+1), 3, dir)))
	}
	sendMessages(t, nodes[0], messageCount)
	for seed := range uint64(12) {
		testutil.RequireNoError(t, errors.Join(nodes[2].WaitReady(t.Context()), nodes[2].Checkpoint(t.Context()), nodes[2].Close()))
		fs := storagetest.LoadDirectory(t, dirs[2])
		t.Log(storagetest.InjectCorruption(t, fs, rand.New(rand.NewPCG(seed, 0))))
		dirs[2] = storagetest.SaveDirectory(t, fs)
		nodes[2] = openNode(t, newConfig(network, 3, 3, dirs[2]))
		if count := countMessages(t, nodes[2], messageCount-10); count != 10 {
			t.Fatalf("seed %d: %d of the last 10 messages", seed, count)
		}
	}
	testutil.RequireNoError(t, nodes[2].Close())
	if len(storagetest.ListFiles(t, storagetest.LoadDirectory(t, dirs[2]), "damaged-")) == 0 {
		t.Error("no file was quarantined")
	}
}
