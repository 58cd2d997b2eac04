package canonical

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// computeSchema returns a fingerprint of the stored field names and kinds of root.
// It depends neither on type names nor on the order of fields.
//
// The type graph may be cyclic, so this uses partition refinement: each round
// hashes every type with the previous hashes of its components, until a round
// distinguishes no further types.
func computeSchema(root *typeCodec, built typeCodecs) uint64 {
	hashes := map[*typeCodec]uint64{}
	var distinct []uint64
	for previousCount := -1; len(distinct) > previousCount; {
		previousCount = len(distinct)
		refined := make(map[*typeCodec]uint64, len(built))
		for _, c := range built {
			refined[c] = c.hashLayout(hashes)
		}
		hashes = refined
		distinct = slices.Compact(slices.Sorted(maps.Values(hashes)))
	}
	description := binary.BigEndian.AppendUint64(nil, hashes[root])
	for _, hash := range distinct {
		description = binary.BigEndian.AppendUint64(description, hash)
	}
	return xxhash.Sum64(description)
}

func (c *typeCodec) hashLayout(hashes map[*typeCodec]uint64) uint64 {
	description := []byte(c.layout)
	description = binary.BigEndian.AppendUint64(description, hashes[c.key])
	description = binary.BigEndian.AppendUint64(description, hashes[c.element])
	for _, f := range c.fields {
		description = append(description, f.encodedName...)
		description = binary.BigEndian.AppendUint64(description, hashes[f.typeCodec])
	}
	return xxhash.Sum64(description)
}
