package snapshot

import (
	"bufio"
	"bytes"
	"hash/crc32"
	"io"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// classifyError returns [wal.ErrDropped] for a snapshot that was removed or
// replaced during a read. Otherwise it classifies readErr as corruption or not.
func (s *Set) classifyError(info Info, offset int64, readErr error) error {
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	if current, found := s.Find(info.Entries); !found || !current.IsSameFile(info) {
		return wal.ErrDropped
	}
	return wal.ClassifyReadError(info.FileName(), offset, readErr)
}

func (s *Set) openVerified(info Info) (vfs.File, *history.Metadata, error) {
	file, err := s.fs.Open(info.FileName())
	if err != nil {
		return nil, nil, s.classifyError(info, 0, err)
	}
	actual, metadata, err := verifyFile(file, info.FileName())
	if err == nil && !actual.IsSameFile(info) {
		err = wal.NewCorruptionError(info.FileName(), 0, "the file has the contents of another snapshot")
	}
	if err != nil {
		_ = file.Close() // it was only read
		return nil, nil, s.classifyError(info, 0, err)
	}
	return file, metadata, nil
}

// ReadMetadata verifies a snapshot and returns its metadata, which the caller owns.
func (s *Set) ReadMetadata(info Info) (*history.Metadata, error) {
	file, metadata, err := s.openVerified(info)
	if err != nil {
		return nil, err
	}
	return metadata, file.Close()
}

// ReadState verifies a snapshot, and only then passes its state to restore.
func (s *Set) ReadState(info Info, restore func(io.Reader) error) error {
	file, _, err := s.openVerified(info)
	if err != nil {
		return err
	}
	defer file.Close()
	state := io.NewSectionReader(file, info.stateOffset, info.Size-info.stateOffset-crc32.Size)
	return restore(bufio.NewReaderSize(smallReader{state}, bufferBytes))
}

// smallReader splits large reads. During one read of a whole state, Linux can
// withhold a processor from all other work for 100 ms at a time.
type smallReader struct{ io.Reader }

func (r smallReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), bufferBytes)]) }

// ChunkReader reads the bytes of a snapshot file for a peer or a backup. It
// holds no file open between calls, and is not safe for concurrent use.
type ChunkReader struct {
	set  *Set
	info Info
	// checksum covers the first checkedBytes of the file, without its trailer.
	checksum     uint32
	checkedBytes int64
}

// NewChunkReader returns a reader of the file that info describes.
func (s *Set) NewChunkReader(info Info) *ChunkReader { return &ChunkReader{set: s, info: info} }

// Info describes the file.
func (r *ChunkReader) Info() Info { return r.info }

// ReadChunk returns up to maxBytes from offset, in a slice that the caller
// owns. If the file is read in order from offset 0, the last chunk is returned
// only if the checksum is valid. The error is [wal.ErrDropped] once the snapshot
// has left the set.
func (r *ChunkReader) ReadChunk(offset, maxBytes int64) ([]byte, error) {
	file, err := r.set.fs.Open(r.info.FileName())
	if err != nil {
		return nil, r.set.classifyError(r.info, offset, err)
	}
	defer file.Close()
	chunk := make([]byte, max(0, min(r.info.Size-offset, maxBytes)))
	if _, err := file.ReadAt(chunk, offset); err != nil {
		return nil, r.set.classifyError(r.info, offset, err)
	}
	if !r.verifyChunk(offset, chunk) {
		return nil, r.set.classifyError(r.info, 0, newChecksumError(r.info.FileName()))
	}
	return chunk, nil
}

// verifyChunk reports false if chunk, with those read in order before it, shows
// that the file differs from the one that was verified or written.
func (r *ChunkReader) verifyChunk(offset int64, chunk []byte) bool {
	if offset == 0 {
		r.checksum, r.checkedBytes = 0, 0
	}
	if offset != r.checkedBytes {
		return true
	}
	trailerOffset := r.info.Size - crc32.Size
	dataLength := min(int64(len(chunk)), max(0, trailerOffset-offset))
	r.checksum = crc32.Update(r.checksum, castagnoli, chunk[:dataLength])
	r.checkedBytes += int64(len(chunk))
	if r.checkedBytes <= trailerOffset {
		return true
	}
	trailer := littleEndian.AppendUint32(nil, r.info.checksum)
	return r.checksum == r.info.checksum && bytes.HasPrefix(trailer[offset+dataLength-trailerOffset:], chunk[dataLength:])
}
