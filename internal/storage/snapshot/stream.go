package snapshot

import (
	"hash/crc32"
	"io"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// VerifyStream reads a snapshot file of size bytes in one pass, verifies its checksum
// and returns its metadata. name is for errors.
func VerifyStream(input io.Reader, size int64, name string) (*history.Metadata, error) {
	if size < preambleBytes+crc32.Size {
		return nil, wal.NewCorruptionError(name, size, "the file is truncated")
	}
	hash := crc32.New(castagnoli)
	contents := io.TeeReader(io.LimitReader(input, size-crc32.Size), hash)
	var preamble [preambleBytes]byte
	if _, err := io.ReadFull(contents, preamble[:]); err != nil {
		return nil, err
	}
	encodedHead, err := io.ReadAll(io.LimitReader(contents, int64(littleEndian.Uint32(preamble[12:]))))
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, contents); err != nil {
		return nil, err
	}
	var trailer [crc32.Size]byte
	if _, err := io.ReadFull(input, trailer[:]); err != nil {
		return nil, err
	}
	if hash.Sum32() != littleEndian.Uint32(trailer[:]) || string(preamble[:len(magic)]) != magic {
		return nil, newChecksumError(name)
	}
	format := littleEndian.Uint32(preamble[8:])
	if err := wal.CheckFormat(name, format); err != nil {
		return nil, err
	}
	head, err := decodeHead(encodedHead, format, name)
	if err != nil {
		return nil, err
	}
	return head.metadata, nil
}
