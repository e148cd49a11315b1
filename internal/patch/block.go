package patch

import (
	"strings"

	"belay/api"
)

// The markers of the block format that Codex's apply_patch tool reads.
const (
	beginMarker     = "*** Begin Patch"
	endMarker       = "*** End Patch"
	addMarker       = "*** Add File:"
	updateMarker    = "*** Update File:"
	deleteMarker    = "*** Delete File:"
	moveMarker      = "*** Move to:"
	endOfFileMarker = "*** End of File"
)

func isBlockFile(line string) bool {
	return strings.HasPrefix(line, addMarker) || strings.HasPrefix(line, updateMarker) || strings.HasPrefix(line, deleteMarker)
}

// parseBlockFile parses one file patch of a "*** Begin Patch" block.
func (p *parser) parseBlockFile(f *filePatch) error {
	marker, name, _ := strings.Cut(strings.TrimSpace(p.peek(0)), ":")
	f.name = api.DecodePath(strings.TrimSpace(name))
	p.index++
	switch marker + ":" {
	case addMarker:
		f.operation = create
	case deleteMarker:
		f.operation = remove
	default:
		if name, ok := p.consumePrefix(moveMarker); ok {
			if name = api.DecodePath(strings.TrimSpace(name)); name != f.name {
				f.operation, f.source, f.name = rename, f.name, name
			}
		}
	}
	if p.isAtFileHeader() && p.isAtHunk(2) {
		p.index += 2 // skip a redundant unified diff header
	}
	return p.parseHunks(f)
}

// unindentMarkers removes the spaces before marker lines. After a hunk such a line could also be
// context, in a file that documents this format. It is a marker if it follows a line that adds to
// a new file, if it ends the patch, or if the block's first marker is indented too.
func unindentMarkers(lines []string) {
	last := len(lines) - 1
	for last > 0 && (strings.TrimSpace(lines[last]) == "" || strings.HasPrefix(lines[last], "```")) {
		last--
	}
	inBlock, inUpdate, indented := false, false, false
	for i, line := range lines {
		marker := strings.TrimLeft(line, " \t")
		if !strings.HasPrefix(marker, "*** ") {
			inUpdate = inUpdate || strings.HasPrefix(line, "@@") // also in a unified diff
			continue
		}
		if marker != line && inUpdate && !indented && (i != last || !inBlock) {
			continue
		}
		lines[i] = marker
		indented = indented || marker != line
		inBlock = strings.TrimSpace(marker) != endMarker
		inUpdate = inUpdate && !isBlockFile(marker) && inBlock
	}
}
