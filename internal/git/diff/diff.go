// Package diff writes patches in Git's extended diff format, which `git apply` accepts.
package diff

import (
	"fmt"
	"strings"

	"belay/internal/text"
)

const symlinkMode = 0o120000

// A Blob is one side of a file's diff. An absent file has only a Name.
type Blob struct {
	Name string
	// Mode is a Unix mode with its type bits: a regular file or a symbolic link.
	Mode uint32
	Data []byte
}

func (b Blob) isSymlink() bool { return b.Mode&0o170000 == symlinkMode }

// toGitMode omits the permission bits of a symbolic link, as Git does.
func (b Blob) toGitMode() uint32 {
	if b.isSymlink() {
		return symlinkMode
	}
	return b.Mode
}

// A Writer accumulates a patch. The zero value is ready for use.
type Writer struct {
	strings.Builder
	// Binary includes the content of files that are not UTF-8 text, so that Git can apply their changes.
	Binary bool
}

// WriteRename appends the rename of oldName to newName.
func (w *Writer) WriteRename(oldName, newName string) {
	w.writeHeader(oldName, newName)
	fmt.Fprintf(w, "rename from %s\nrename to %s\n", text.QuoteName(oldName), text.QuoteName(newName))
}

// WriteChange appends the change from before to after, and returns their comparison.
// A change between a regular file and a symbolic link becomes a deletion and a creation.
func (w *Writer) WriteChange(before, after Blob) text.Diff {
	if before.Mode != 0 && after.Mode != 0 && before.isSymlink() != after.isSymlink() {
		deletion := w.WriteChange(before, Blob{Name: before.Name})
		creation := w.WriteChange(Blob{Name: after.Name}, after)
		return text.Diff{RemovedLines: deletion.RemovedLines, AddedLines: creation.AddedLines, Binary: deletion.Binary || creation.Binary}
	}
	oldName, newName := "a/"+before.Name, "b/"+after.Name
	if before.Name == after.Name {
		w.writeHeader(before.Name, after.Name)
	} else {
		w.WriteRename(before.Name, after.Name)
	}
	switch {
	case before.Mode == 0:
		oldName = "/dev/null"
		fmt.Fprintf(w, "new file mode %o\n", after.toGitMode())
	case after.Mode == 0:
		newName = "/dev/null"
		fmt.Fprintf(w, "deleted file mode %o\n", before.toGitMode())
	case before.Mode != after.Mode:
		fmt.Fprintf(w, "old mode %o\nnew mode %o\n", before.Mode, after.Mode)
	}
	comparison := text.Compare(before.Data, after.Data)
	switch {
	case w.Binary && (comparison.Binary || comparison.Transcoded):
		w.writeBinaryPatch(before, after)
	case comparison.Transcoded:
		// The hunks are transcoded, so applying them would write different bytes. The binary marker makes Git reject them.
		w.WriteString(text.Diff{Binary: true}.Unified(oldName, newName) + comparison.Hunks)
	default:
		w.WriteString(comparison.Unified(oldName, newName))
	}
	return comparison
}

func (w *Writer) writeHeader(oldName, newName string) {
	fmt.Fprintf(w, "diff --git %s %s\n", text.QuoteName("a/"+oldName), text.QuoteName("b/"+newName))
}
