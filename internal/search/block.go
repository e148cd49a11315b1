package search

// blockSize is the number of catalog entries that a search can skip in one step.
const blockSize = 32

// A block summarizes blockSize adjacent entries. Most searches match few files, and would otherwise
// spend their time iterating over the entries of all the others.
type block struct {
	valid bool
	// segment is non-nil only if it indexes all the entries, in chunks [firstChunk, endChunk).
	segment              *segment
	firstChunk, endChunk uint32
	allowedPolicyMask    uint8 // bit i is set if catalog.policyKeys[i] is known to allow every entry
}

// blockAtLocked returns the block that starts at index, a multiple of blockSize.
func (c *catalog) blockAtLocked(index int) *block {
	for len(c.blocks) <= index/blockSize {
		c.blocks = append(c.blocks, block{})
	}
	b := &c.blocks[index/blockSize]
	if b.valid {
		return b
	}
	entries := c.entries[index : index+blockSize]
	*b = block{valid: true, segment: entries[0].segment, firstChunk: entries[0].firstChunk, allowedPolicyMask: 0xff}
	for i := range entries {
		e := &entries[i]
		if e.segment != b.segment {
			b.segment = nil
		}
		b.firstChunk, b.endChunk, b.allowedPolicyMask = min(b.firstChunk, e.firstChunk), max(b.endChunk, e.firstChunk+e.chunkCount), b.allowedPolicyMask&e.checkedPolicyMask&^e.deniedPolicyMask
	}
	return b
}

// invalidateBlockLocked must be called when c.entries[index] changes.
func (c *catalog) invalidateBlockLocked(index int) {
	if index/blockSize < len(c.blocks) {
		c.blocks[index/blockSize].valid = false
	}
}

// invalidateBlocksFromLocked must be called when c.entries[index:] shift.
func (c *catalog) invalidateBlocksFromLocked(index int) {
	c.blocks = c.blocks[:min(len(c.blocks), index/blockSize)]
}
