package index

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
)

// Load returns the index of a git dir, merging a split index with its shared index. readFile returns
// the content of a file in the git dir, or nil.
func Load(readFile func(name string) []byte) (Index, error) {
	index, err := Parse(readFile("index"))
	if err != nil || index.Split == "" {
		return index, err
	}
	link := decoder{remaining: []byte(index.Split)}
	id, ok := link.readBytes(index.hashSize)
	if !ok {
		return Index{}, ErrMalformed
	}
	if strings.Trim(string(id), "\x00") == "" {
		return Index{Entries: index.Entries}, nil // an all-zero ID means that there is no shared index
	}
	shared, err := Parse(readFile("sharedindex." + hex.EncodeToString(id)))
	if err != nil {
		return Index{}, err
	}
	return mergeSplitIndex(shared.Entries, index.Entries, link)
}

// mergeSplitIndex applies changes to the shared entries. The first changes have no path and replace
// the entries set in the second bitmap; the rest are additions.
func mergeSplitIndex(entries, changes []Entry, link decoder) (Index, error) {
	deleted, okDeleted := link.readBitmap(len(entries))
	replaced, okReplaced := link.readBitmap(len(entries))
	if !okDeleted || !okReplaced {
		return Index{}, ErrMalformed
	}
	merged := entries[:0]
	for i, entry := range entries {
		if replaced.has(i) {
			if len(changes) == 0 {
				return Index{}, ErrMalformed
			}
			changes[0].Path = entry.Path
			entry, changes = changes[0], changes[1:]
		}
		if !deleted.has(i) {
			merged = append(merged, entry)
		}
	}
	merged = append(merged, changes...)
	slices.SortFunc(merged, func(a, b Entry) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Flags&stageMask, b.Flags&stageMask))
	})
	return Index{Entries: merged}, nil
}

type bitmap []uint64

func (b bitmap) has(i int) bool { return i/64 < len(b) && b[i/64]>>(i%64)&1 != 0 }

// readBitmap reads an EWAH bitmap of at most size bits. Each marker word contains a fill bit, a run
// length in words, and the number of literal words that follow.
func (d *decoder) readBitmap(size int) (words bitmap, ok bool) {
	if len(d.remaining) == 0 {
		return nil, true
	}
	header, ok := d.readBytes(8)
	if !ok {
		return nil, false
	}
	body, ok := d.readBytes(8*int(binary.BigEndian.Uint32(header[4:])) + 4) // the last 4 bytes are the position of the last marker word
	for literals := uint64(0); len(body) >= 8; body = body[8:] {
		word := binary.BigEndian.Uint64(body)
		if literals > 0 {
			words = append(words, word)
			literals--
			continue
		}
		run := uint32(word >> 1)
		if uint64(len(words))+uint64(run) > uint64(size/64+1) {
			return nil, false
		}
		words = append(words, slices.Repeat(bitmap{-(word & 1)}, int(run))...)
		literals = word >> 33
	}
	return words, ok
}
