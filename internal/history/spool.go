package history

import (
	"io"
	"io/fs"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

// maxStoredSpoolBytes is the size up to which history stores a spool's content at once, so that it
// has a diff. A larger one is stored only when a later call replaces it, or undo removes it.
const maxStoredSpoolBytes = 8 << 20

// A Spool is the new content of a file, of any size, in a file without a name.
type Spool struct {
	spoolFile

	sizeBytes int64
	// unnamed is the spoolFile if that can become the file itself. Otherwise the content is copied.
	unnamed *disk.UnnamedFile
}

type spoolFile interface {
	io.WriteCloser
	io.ReaderAt
}

// NewSpool returns a Spool for the file at path, to which the caller must write size bytes. If they
// cannot be stored beside path, they are stored in fallbackDir. The caller must close the Spool.
func NewSpool(path string, size int64, fallbackDir string) (*Spool, error) {
	if size > maxStoredSpoolBytes {
		if unnamed, err := disk.CreateUnnamed(path); err == nil {
			return &Spool{unnamed, size, unnamed}, nil
		}
	}
	file, err := disk.CreateAnonymous(fallbackDir)
	if err != nil {
		return nil, err
	}
	return &Spool{spoolFile: file, sizeBytes: size}, nil
}

func (s *Spool) newReader() io.Reader { return io.NewSectionReader(s, 0, s.sizeBytes) }

// identify is [store.IdentifyFile] for the file that s becomes. A copy would have another fingerprint.
func (s *Spool) identify() (store.ID, error) {
	if s.unnamed == nil || s.sizeBytes <= store.MaxHashedBytes {
		return store.HashReader(s.newReader(), s.sizeBytes)
	}
	info, err := s.unnamed.Stat()
	if err != nil {
		return store.ID{}, err
	}
	return store.FingerprintOf(info), nil
}

// WriteSpool is [Transaction.Write] for the content of spool, and can replace a file of any size.
// A new file gets the permissions perm, before the umask. It must be t's only change.
func (t *Transaction) WriteSpool(path string, spool *Spool, perm fs.FileMode) error {
	found, _, err := fstx.ReadPathState(path, fstx.HashOnly)
	if err != nil {
		return err
	}
	id, err := spool.identify()
	if err != nil {
		return err
	}
	after := State{Mode: fstx.ModeOf(perm &^ t.Umask), Size: spool.sizeBytes, ID: id}
	switch {
	case found.IsDir():
		return api.Errorf(api.IsDirectory, "%s is a directory", path)
	case found.Exists() && !found.IsFile():
		return api.Errorf(api.SpecialFile, "%v", &disk.KindError{Path: path, Mode: found.Info.Mode()})
	case found.IsFile() && !disk.IsWritable(path, found.Info):
		return newReadOnlyError(path, found.Mode)
	case found.IsFile():
		after.Mode = found.Mode
	}
	t.overlay.Add(path, found).After = after
	if spool.sizeBytes > maxStoredSpoolBytes {
		t.spool = spool
		return nil
	}
	t.data[id] = make([]byte, spool.sizeBytes)
	_, err = io.ReadFull(spool.newReader(), t.data[id])
	return err
}

// newApplier returns the Applier for one step of t.
func (t *Transaction) newApplier(blobs fstx.Blobs, tag string, changes []Change) *fstx.Applier {
	if t.spool == nil {
		return fstx.NewApplier(blobs, tag, changes)
	}
	applier := fstx.NewApplier(spoolSource{blobs, t.spool}, tag, changes)
	applier.Unnamed = t.spool.unnamed
	return applier
}

// A spoolSource provides the content of the only file that a transaction writes.
type spoolSource struct {
	fstx.Blobs
	spool *Spool
}

func (s spoolSource) Copy(w io.Writer, _ store.ID) error {
	_, err := io.CopyN(w, s.spool.newReader(), s.spool.sizeBytes)
	return err
}
