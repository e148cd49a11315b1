package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"belay/internal/disk/disktest"
)

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(filepath.Join(dir, "history.git"))
	assertNoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func runGit(t *testing.T, s *Store, args ...string) string {
	t.Helper()
	command := exec.Command("git", append([]string{"--git-dir", s.dir}, args...)...)
	command.Env = []string{"HOME=" + s.dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func generateBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func putBlob(t *testing.T, s *Store, data []byte) ID {
	t.Helper()
	id, err := s.Put(data)
	assertNoError(t, err)
	return id
}

func assertBlob(t *testing.T, s *Store, expected []byte) {
	t.Helper()
	var actual bytes.Buffer
	if err := s.Copy(&actual, Hash(expected)); err != nil || !bytes.Equal(actual.Bytes(), expected) {
		t.Fatalf("Copy of a %d-byte blob wrote %d bytes with error %v, expected the stored content", len(expected), actual.Len(), err)
	}
}

func putCommit(t *testing.T, s *Store, content string) ID {
	t.Helper()
	tree, err := s.PutTree([]TreeEntry{{Name: "b", ID: putBlob(t, s, nil)}, {Name: "a", ID: putBlob(t, s, []byte(content))}})
	assertNoError(t, err)
	id, err := s.PutCommit(tree, time.Now(), content)
	assertNoError(t, errors.Join(err, s.Seal()))
	return id
}

func TestGitReadsBlobsOfEverySizeClass(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	var blobs [][]byte
	for _, size := range []int{0, 15, 16, minCompressedBytes - 1, minCompressedBytes, 2047, 2048, 70_000} {
		blobs = append(blobs, generateBytes(1, size), bytes.Repeat([]byte("x"), size))
	}
	ids := []string{"show"}
	for _, blob := range blobs {
		ids = append(ids, putBlob(t, s, blob).String())
		assertBlob(t, s, blob)
	}
	assertNoError(t, s.Seal())
	runGit(t, s, "fsck", "--strict")
	runGit(t, s, "verify-pack", s.packs.sealed[0].basePath+".idx")
	if runGit(t, s, ids...) != string(bytes.Join(blobs, nil)) {
		t.Error("the output of git show differs from the blobs")
	}
}

func TestFullPackIsSealedAutomatically(t *testing.T) {
	s := openStore(t, t.TempDir())
	large, small := generateBytes(1, maxPackBytes), []byte("next")
	_, err := s.PutBlob(large)
	assertNoError(t, err)
	putBlob(t, s, small)
	if !s.IsSealed(Hash(large)) || s.IsSealed(Hash(small)) {
		t.Errorf("the store has %d sealed and %d active packs, expected only the large blob to be sealed", len(s.packs.sealed), len(s.packs.active))
	}
}

func TestSyncedBlobsSurviveEveryFault(t *testing.T) {
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		s := openStore(t, fault.Dir)
		var durable [][]byte
		for i := range mergeThreshold - 2 {
			durable = append(durable, fmt.Append(nil, i))
			putBlob(t, s, durable[i])
			assertNoError(t, s.Seal())
		}
		fault.Arm()
		for i, save := range []func() error{s.Sync, s.Seal, s.Sync, s.Seal} {
			blob := generateBytes(byte(i), 2000)
			if _, err := s.Put(blob); err == nil && save() == nil {
				durable = append(durable, blob)
			}
		}
		_ = s.MergePacks()
		fault.Crash()
		_ = s.Close()
		fault.Clear()
		s = openStore(t, fault.Dir)
		assertNoError(t, s.Seal())
		for _, blob := range durable {
			assertBlob(t, s, blob)
		}
		packs, _ := filepath.Glob(filepath.Join(getPackDir(s.dir), "*.pack"))
		if files, _ := os.ReadDir(getPackDir(s.dir)); len(files) != 2*len(packs) {
			t.Errorf("%d packs are stored in the files %v, expected 2 files per pack", len(packs), files)
		}
	})
}

func TestMergeBoundsPackCount(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	for i := range 200 {
		putBlob(t, s, generateBytes(byte(i), 1000))
		assertNoError(t, errors.Join(s.Seal(), s.MergePacks()))
		if len(s.packs.sealed) > mergeThreshold {
			t.Fatalf("the store has %d packs after %d seals, expected at most mergeThreshold", len(s.packs.sealed), i)
		}
	}
	for i := range 200 {
		assertBlob(t, s, generateBytes(byte(i), 1000))
	}
	runGit(t, s, "fsck", "--strict")
}

func TestGarbageCollectionRetainsMarkedAndPinnedObjects(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	marked, dead, revived := putBlob(t, s, []byte("marked")), putBlob(t, s, []byte("dead")), putBlob(t, s, []byte("revived"))
	release := s.Pin()
	pinned := putBlob(t, s, []byte("held"))
	mark := func() (map[ID]bool, error) { return map[ID]bool{marked: true}, nil }
	assertNoError(t, s.CollectGarbage(t.Context(), func() (map[ID]bool, error) {
		putBlob(t, s, []byte("revived"))
		return mark()
	}))
	if !s.Has(marked) || s.Has(dead) || !s.Has(revived) || !s.Has(pinned) {
		t.Fatalf("Has: marked %v, dead %v, revived %v, pinned %v; expected all but dead", s.Has(marked), s.Has(dead), s.Has(revived), s.Has(pinned))
	}
	release()
	assertNoError(t, s.CollectGarbage(t.Context(), mark))
	if !s.Has(marked) || s.Has(pinned) {
		t.Errorf("Has after release: marked %v, pinned %v; expected only marked", s.Has(marked), s.Has(pinned))
	}
}

func TestLinkedFileSurvivesRenameAndDetectsRewrite(t *testing.T) {
	dir := disktest.TempDir(t)
	s, path, data := openStore(t, dir), filepath.Join(dir, "pack"), generateBytes(1, 5000)
	assertNoError(t, os.WriteFile(path, data, 0o600))
	_, err := s.Link(path)
	assertNoError(t, err)
	if _, err := s.Link(path); !errors.Is(err, ErrShared) {
		t.Errorf("Link of a file with two links = %v, expected ErrShared", err)
	}
	assertNoError(t, errors.Join(os.Rename(path, path+".old"), s.Close()))
	s = openStore(t, dir)
	assertBlob(t, s, data)
	assertNoError(t, os.WriteFile(path+".old", generateBytes(2, 5000), 0o600))
	if err := s.Copy(new(bytes.Buffer), Hash(data)); !errors.Is(err, ErrCorrupt) {
		t.Errorf("Copy of a rewritten file = %v, expected ErrCorrupt", err)
	}
	assertNoError(t, s.CollectGarbage(t.Context(), func() (map[ID]bool, error) { return map[ID]bool{}, nil }))
	if files, _ := os.ReadDir(s.Links.dir); len(files) > 0 {
		t.Errorf("linked files %v remain", files)
	}
}

func TestCorruptionIsReportedRatherThanReturned(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	id := putBlob(t, s, []byte("precious"))
	assertNoError(t, s.Seal())
	path := s.packs.sealed[0].basePath + ".pack"
	data, err := os.ReadFile(path)
	assertNoError(t, errors.Join(err, os.WriteFile(path, bytes.Replace(data, []byte("precious"), []byte("previous"), 1), 0o600)))
	if _, err := s.Read(id); !errors.Is(err, ErrCorrupt) {
		t.Errorf("Read error for a modified pack = %v, expected ErrCorrupt", err)
	}
}

func TestRefsMoveOnlyFromTheExpectedValue(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	one, two := putCommit(t, s, "one"), putCommit(t, s, "two")
	update := func(name string, old, next ID) error {
		return s.Refs.Update([]RefUpdate{{"refs/calls/" + name, old, next}})
	}
	assertNoError(t, errors.Join(update("2", ID{}, one), update("3", ID{}, one), update("1", ID{}, one), update("3", ID{}, one), update("2", one, two)))
	runGit(t, s, "update-ref", "refs/calls/4", two.String())
	for _, err := range []error{update("3", ID{}, two), update("2", one, ID{}), update("4", ID{}, one)} {
		if !errors.Is(err, ErrRefMoved) {
			t.Errorf("ref update error for a stale old value = %v, expected ErrRefMoved", err)
		}
	}
	assertNoError(t, update("1", one, ID{}))
	if actual := strings.Fields(runGit(t, s, "for-each-ref", "--format=%(refname:short)=%(subject)")); fmt.Sprint(actual) != "[calls/2=two calls/3=one calls/4=two]" {
		t.Errorf("git for-each-ref prints %v, expected [calls/2=two calls/3=one calls/4=two]", actual)
	}
}

func FuzzEntry(f *testing.F) {
	for _, data := range [][]byte{nil, []byte("short"), bytes.Repeat([]byte("long"), minCompressedBytes)} {
		_ = encodeEntry(blobKind, data, func(entry []byte) error {
			f.Add(bytes.Clone(entry))
			return nil
		})
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, length, err := decodeEntry(bytes.NewReader(data), 0); err == nil && length > int64(len(data)) {
			t.Errorf("decodeEntry returned length %d, expected at most the input's %d bytes", length, len(data))
		}
		assertNoError(t, encodeEntry(treeKind, data, func(entry []byte) error {
			k, decoded, length, err := decodeEntry(bytes.NewReader(append(bytes.Clone(entry), "more"...)), 0)
			if k != treeKind || !bytes.Equal(decoded, data) || length != int64(len(entry)) {
				t.Errorf("decodeEntry of a %d-byte tree returned a %v of %d bytes, expected the same tree and its encoded length", len(data), k, len(decoded))
			}
			return err
		}))
	})
}
