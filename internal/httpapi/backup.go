package httpapi

import (
	"bytes"
	"encoding/binary"
)

// A backup that is requested with end=true is followed by a footer, which shows
// that it is complete even through a proxy that drops trailers:
//
//	"tomcastE" | size of the backup, u64 | last index, u64     (little-endian)
const (
	backupFooterMagic = "tomcastE"
	BackupFooterBytes = len(backupFooterMagic) + 16
)

// AppendBackupFooter appends the footer of a backup of size bytes.
func AppendBackupFooter(b []byte, size int64, index uint64) []byte {
	b = append(b, backupFooterMagic...)
	b = binary.LittleEndian.AppendUint64(b, uint64(size))
	return binary.LittleEndian.AppendUint64(b, index)
}

// ParseBackupFooter returns the last index, or false unless footer is that of a backup of size bytes.
func ParseBackupFooter(footer [BackupFooterBytes]byte, size int64) (index uint64, ok bool) {
	index = binary.LittleEndian.Uint64(footer[BackupFooterBytes-8:])
	return index, bytes.Equal(footer[:], AppendBackupFooter(nil, size, index))
}
