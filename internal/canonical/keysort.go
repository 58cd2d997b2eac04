package canonical

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	windowSize = 16
	// maxComparisonSortKeys is the key count up to which a comparison sort is faster.
	maxComparisonSortKeys = 32
	// maxRadixDepth bounds the bytes that the radix sort examines, and so its stack.
	maxRadixDepth = 128
)

// sortKey is the encoded key of one map entry. The bytes being sorted on are kept
// inline to avoid a cache miss, so a short key is inline in full.
type sortKey struct {
	window     [windowSize]byte
	start, end int // in the keyBuffer
	valueIndex int
}

// keyBuffer holds all the encoded keys of one map.
type keyBuffer []byte

func (buffer keyBuffer) getKeyBytes(key *sortKey) []byte {
	if size := key.end - key.start; size <= windowSize {
		return key.window[:size]
	}
	return buffer[key.start:key.end]
}

func (buffer keyBuffer) compareKeys(a, b sortKey) int {
	for i := 0; i < windowSize; i += 8 {
		order := cmp.Compare(binary.BigEndian.Uint64(a.window[i:]), binary.BigEndian.Uint64(b.window[i:]))
		if order != 0 {
			return order
		}
	}
	return bytes.Compare(buffer[a.start:a.end], buffer[b.start:b.end])
}

// sortKeys sorts keys whose first depth bytes are equal, with an in-place MSD radix
// sort. Commands wait for a snapshot, so its time should be linear in the state.
func (buffer keyBuffer) sortKeys(keys []sortKey, depth int) {
	if len(keys) <= maxComparisonSortKeys || depth == maxRadixDepth || keys[0].end-keys[0].start <= depth {
		slices.SortFunc(keys, buffer.compareKeys)
		return
	}
	column := depth % windowSize
	if depth > 0 && column == 0 {
		// No encoding is a prefix of another, so every key here has more bytes.
		for i := range keys {
			keys[i].window = [windowSize]byte{}
			copy(keys[i].window[:], buffer[keys[i].start+depth:keys[i].end])
		}
	}
	var next, end [256]int // for each bucket: the first unfilled index, and its limit
	for i := range keys {
		end[keys[i].window[column]]++
	}
	for bucket := 1; bucket < len(end); bucket++ {
		next[bucket] = end[bucket-1]
		end[bucket] += next[bucket]
	}
	start := 0
	for bucket := range end {
		for i := next[bucket]; i < end[bucket]; {
			target := int(keys[i].window[column])
			if target == bucket {
				i++
				continue
			}
			keys[i], keys[next[target]] = keys[next[target]], keys[i]
			next[target]++
		}
		if end[bucket]-start > 1 {
			buffer.sortKeys(keys[start:end[bucket]], depth+1)
		}
		start = end[bucket]
	}
}
