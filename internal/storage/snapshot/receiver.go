package snapshot

import (
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

const receivedDescription = "the received snapshot"

// Receiver assembles [ReceivedTemp] from chunks. It is not safe for concurrent use.
type Receiver struct {
	fs   vfs.FS
	file vfs.File // nil between transfers
	size uint64
}

// NewReceiver returns a receiver that writes into fs.
func NewReceiver(fs vfs.FS) *Receiver { return &Receiver{fs: fs} }

// WriteChunk writes and syncs the next chunk. Offset 0 starts a new transfer. A
// chunk out of sequence gives an error that matches [wal.ErrCorrupt].
func (r *Receiver) WriteChunk(offset uint64, data []byte) error {
	if offset == 0 {
		_ = r.Close() // an abandoned transfer
		file, err := r.fs.Create(string(ReceivedTemp))
		if err != nil {
			return err
		}
		r.file = file
	}
	if offset != r.size {
		return wal.NewCorruptionError(receivedDescription, int64(r.size), "the next chunk has offset %d", offset)
	}
	if _, err := r.file.WriteAt(data, int64(offset)); err != nil {
		return err
	}
	r.size += uint64(len(data))
	return r.file.Sync()
}

// Finish verifies the file after its last chunk has been written, and ends the transfer.
func (r *Receiver) Finish() (Info, *history.Metadata, error) {
	defer r.Close()
	return verifyFile(r.file, receivedDescription)
}

// Close abandons any transfer. The receiver can be used again.
func (r *Receiver) Close() error {
	file := r.file
	r.file, r.size = nil, 0
	if file == nil {
		return nil
	}
	return file.Close()
}
