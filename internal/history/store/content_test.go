package store

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"belay/internal/disk"
	"belay/internal/disk/disktest"
)

func retainOnly(t *testing.T, s *Store, contents ...[]byte) {
	t.Helper()
	marked := map[ID]bool{}
	for _, content := range contents {
		marked[Hash(content)] = true
	}
	assertNoError(t, s.CollectGarbage(t.Context(), func() (map[ID]bool, error) { return marked, nil }))
}

func TestStreamedContentHasItsBlobIDAndSharesChunksWithPut(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	for _, content := range [][]byte{
		nil, generateBytes(1, maxUnchunkedBytes), generateBytes(2, maxUnchunkedBytes+1), generateBytes(3, readBufferSize),
		generateBytes(4, coarseChunkOffset+readBufferSize+1), make([]byte, 3<<20),
	} {
		id, err := s.PutReader(iotest.HalfReader(bytes.NewReader(content)), int64(len(content)))
		if err != nil || id != Hash(content) {
			t.Fatalf("PutReader of %d bytes = %s, %v; expected %s", len(content), id, err, Hash(content))
		}
		assertBlob(t, s, content)
		size := s.Size()
		extended := append(bytes.Clone(content), '\n')
		if actual, err := s.Read(putBlob(t, s, extended)); err != nil || !bytes.Equal(actual, extended) {
			t.Errorf("Read of a %d-byte blob returned %d bytes and error %v, expected the stored content", len(extended), len(actual), err)
		}
		if growth := s.Size() - size; growth > 300<<10 {
			t.Errorf("appending one byte to a %d-byte blob grew the store by %d bytes, expected at most 300 KiB", len(content), growth)
		}
	}
	for _, available := range []int{0, 10, readBufferSize} {
		if _, err := s.PutReader(bytes.NewReader(make([]byte, available)), int64(available)+1); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("PutReader of %d bytes too few: %v, expected io.ErrUnexpectedEOF", available, err)
		}
	}
}

func TestStoreGrowsByTheChange(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	content := generateBytes(1, 1<<20)
	putBlob(t, s, content)
	size := s.Size()
	const editCount = 20
	for i := range editCount {
		content = slices.Insert(content, i*50_000, []byte("a new line\n")...)
		putBlob(t, s, content)
	}
	if average := (s.Size() - size) / editCount; average > 32<<10 {
		t.Errorf("changing one line of a 1 MiB file grew the store by %d bytes, expected at most 32 KiB", average)
	}
	retainOnly(t, s, content)
	assertBlob(t, s, content)
	if s.Size() > size+32<<10 || len(s.chunked.cloneRoots()) != 1 {
		t.Errorf("after garbage collection the store has %d bytes and %d contents, expected %d and 1", s.Size(), len(s.chunked.cloneRoots()), size)
	}
}

func TestContentLargerThanTheFreeSpaceIsStoredOnlyIfItSharesChunks(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	const freeBytes = 3 << 20
	content := generateBytes(1, freeBytes+1)
	putBlob(t, s, content)
	s.getAvailableBytes = func(string) (int64, error) { return freeBytes, nil }
	putBlob(t, s, append(content, "appended"...))
	size := s.Size()
	if _, err := s.Put(generateBytes(2, freeBytes+1)); !errors.Is(err, disk.ErrNoSpace) || s.Size()-size > freeBytes/16 {
		t.Errorf("Put = %v after storing %d bytes, expected an early ErrNoSpace", err, s.Size()-size)
	}
}

// heapSampler records the largest live heap while bytes pass through it.
type heapSampler struct {
	transferredBytes int
	maxHeapBytes     uint64
}

func (h *heapSampler) Write(data []byte) (int, error) {
	const interval = 8 << 20
	if h.transferredBytes/interval != (h.transferredBytes+len(data))/interval {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		h.maxHeapBytes = max(h.maxHeapBytes, stats.HeapAlloc)
	}
	h.transferredBytes += len(data)
	return len(data), nil
}

func TestStreamingUsesConstantMemory(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	const size = 48 << 20
	var initial, sampler heapSampler
	runtime.GC() // with the next one, empties the pools that other tests filled
	_, _ = initial.Write(make([]byte, 8<<20))
	id, err := s.PutReader(io.TeeReader(rand.NewChaCha8([32]byte{}), &sampler), size)
	assertNoError(t, err)
	assertNoError(t, s.Copy(&sampler, id))
	if sampler.transferredBytes != 2*size || sampler.maxHeapBytes > initial.maxHeapBytes+size/3 {
		t.Errorf("transferring %d bytes grew the heap from %d to %d, expected twice the blob size transferred and growth of at most a third of it", sampler.transferredBytes, initial.maxHeapBytes, sampler.maxHeapBytes)
	}
}

func TestGitChecksAndReadsChunkedContent(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	content := generateBytes(1, 3<<20)
	entry, _ := s.FindEntry(putBlob(t, s, content))
	entry.Name = "a"
	tree, err := s.PutTree([]TreeEntry{entry, {Name: "a.b", ID: putBlob(t, s, nil)}})
	assertNoError(t, err)
	commit, err := s.PutCommit(tree, time.Now(), "chunked")
	assertNoError(t, errors.Join(err, s.Seal(), s.Refs.Update([]RefUpdate{{Name: "refs/calls/1", New: commit}})))
	runGit(t, s, "fsck", "--strict")
	chunks := strings.Fields(runGit(t, s, "ls-tree", "-r", "--object-only", "refs/calls/1:a"))
	if runGit(t, s, append([]string{"show"}, chunks...)...) != string(content) {
		t.Errorf("the %d chunks do not concatenate to the content", len(chunks))
	}
}

func TestContentWithMissingChunkIsAbsentAndCanBeStoredAgain(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	content := generateBytes(1, 1<<20)
	entry, _ := s.FindEntry(putBlob(t, s, content))
	assertNoError(t, s.CollectGarbage(t.Context(), func() (map[ID]bool, error) { return map[ID]bool{entry.ID: true}, nil }))
	if err := s.Copy(io.Discard, Hash(content)); s.Has(Hash(content)) || !errors.Is(err, ErrMissing) {
		t.Fatalf("Has = %v and Copy = %v, expected false and ErrMissing", s.Has(Hash(content)), err)
	}
	putBlob(t, s, content)
	assertBlob(t, s, content)
}

func TestLookupPinsTheChunksOfAContent(t *testing.T) {
	s := openStore(t, disktest.TempDir(t))
	content := generateBytes(1, 1<<20)
	id := putBlob(t, s, content)
	defer s.Pin()()
	s.Has(id)
	retainOnly(t, s)
	assertBlob(t, s, content)
}

func TestSyncedChunkedContentSurvivesEveryFault(t *testing.T) {
	old := bytes.Repeat(generateBytes(1, 30_000), 10)
	edited := append(slices.Clone(old), "edited"...)
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		s := openStore(t, fault.Dir)
		putBlob(t, s, old)
		assertNoError(t, s.Seal())
		fault.Arm()
		durable := old
		if id, err := s.Put(edited); err == nil && s.Sync() == nil {
			durable = edited
			_ = s.CollectGarbage(t.Context(), func() (map[ID]bool, error) { return map[ID]bool{id: true}, nil })
		}
		fault.Crash()
		_ = s.Close()
		fault.Clear()
		s = openStore(t, fault.Dir)
		assertBlob(t, s, durable)
		putBlob(t, s, edited)
		assertBlob(t, s, edited)
	})
}

func TestVersion1IsUpgradedAndRetainsItsLargeBlobs(t *testing.T) {
	dir := disktest.TempDir(t)
	s := openStore(t, dir)
	content := generateBytes(1, 2*maxUnchunkedBytes)
	_, err := s.PutBlob(content)
	assertNoError(t, errors.Join(err, s.Seal(), s.Close()))
	assertNoError(t, os.WriteFile(filepath.Join(s.dir, "config"), []byte(strings.Replace(repositoryConfig, "storageVersion = 2", "storageVersion = 1", 1)), 0o600))
	s = openStore(t, dir)
	assertBlob(t, s, content)
	if actual := runGit(t, s, "config", "belay.storageVersion"); actual != "2\n" {
		t.Errorf("belay.storageVersion is %q, expected 2", actual)
	}
}

func TestRabinPolynomialIsIrreducible(t *testing.T) {
	if !rabinPolynomial.Irreducible() || rabinPolynomial.Deg() != 53 {
		t.Errorf("%v is reducible or not of degree 53", rabinPolynomial)
	}
}
