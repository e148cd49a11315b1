package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"belay/api"
)

func TestRetryReplaysReplyFromJournalOrArchive(t *testing.T) {
	f := newFixture(t)
	id := f.edit("a=1")
	for _, then := range []func(){func() {}, f.restart, func() { f.assertNoError(f.Flush()) }, f.restart} {
		then()
		_, record, err := f.Claim(t.Context(), newHeader(id))
		f.assertNoError(err)
		reply, err := f.ReadReply(record)
		f.assertNoError(err)
		if reply.(*api.Change).GetPath() != id {
			t.Fatalf("replayed reply = %v, expected the call ID as its path", reply)
		}
		other := newHeader(id)
		other.Digest = "other arguments"
		_, _, err = f.Claim(t.Context(), other)
		assertCode(t, err, api.CallIDReused)
	}
	otherClient := newHeader(id)
	otherClient.Client = "paired"
	f.editAs(otherClient, "a=2")
	f.assertContent("a", "2")
}

func TestConcurrentRetriesExecuteOnce(t *testing.T) {
	f := newFixture(t)
	var done atomic.Int32
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if _, err := f.execute(newHeader("one"), func(call *Call) error {
				done.Add(1)
				return f.newEditAction("a=1")(call)
			}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if done.Load() != 1 {
		t.Errorf("the action ran %d times, expected once", done.Load())
	}
}

func TestFailureWithoutEffectFreesTheID(t *testing.T) {
	f := newFixture(t)
	rejected := errors.New("the call was rejected")
	for _, action := range []func(*Call) error{
		func(*Call) error { return rejected },
		func(call *Call) error { return errors.Join(call.Begin(t.Context()), call.End(), rejected) },
	} {
		if _, err := f.execute(newHeader("again"), action); !errors.Is(err, rejected) {
			t.Fatal(err)
		}
	}
	f.restart()
	f.editAs(newHeader("again"), "a=1")
	f.assertListed(Query{}, "again committed")
}

func TestFailedScriptWithChildCallsIsRecorded(t *testing.T) {
	f := newFixture(t)
	_, _ = f.execute(newHeader("script"), func(script *Call) error {
		f.assertNoError(script.Begin(t.Context()))
		child := newHeader("child")
		child.Parent = "script"
		f.editAs(child, "a=1")
		return errors.Join(script.End(), errors.New("the script threw an exception"))
	})
	f.assertListed(Query{}, "script committed")
}

// appendLine is an edit that loses a line unless its file is locked throughout.
func (f *fixture) appendLine(line string, names ...string) error {
	_, err := f.execute(newHeader(line), func(call *Call) error {
		var paths []string
		for _, name := range names {
			paths = append(paths, f.getAbsPath(name))
		}
		tx, err := f.Lock(context.Background(), paths...)
		if err != nil {
			return err
		}
		defer tx.Unlock()
		for _, path := range paths {
			file, err := tx.Read(path)
			if err := errors.Join(err, tx.Write(path, fmt.Appendln(slices.Clip(file.Data), line))); err != nil {
				return err
			}
		}
		return tx.Commit(context.Background(), call, &api.Change{})
	})
	return err
}

func TestEditsRaceFlushAndGarbageCollectionWithoutLoss(t *testing.T) {
	f := newFixture(t)
	f.writeFile("a", "")
	f.writeFile("b", "")
	before := f.digestTree()
	first := f.edit("marker=1")
	const edits = 100
	var workers, maintainer sync.WaitGroup
	var finished atomic.Bool
	maintainer.Go(func() {
		for !finished.Load() {
			if err := errors.Join(f.Flush(), f.store.MergePacks(), f.CollectGarbage(t.Context())); err != nil {
				t.Error(err)
			}
		}
	})
	for i := range edits {
		workers.Go(func() {
			if err := f.appendLine(fmt.Sprint("line-", i), [][]string{{"a", "b"}, {"b", "a"}}[i%2]...); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	if calls := strings.Count(f.listCalls(Query{Path: f.getAbsPath("a")}), "committed"); calls != edits {
		t.Errorf("history lists %d committed calls, expected one per edit", calls)
	}
	f.undo(Selection{Since: first})
	finished.Store(true)
	maintainer.Wait()
	f.assertTree(before)
	f.assertNoError(f.Flush())
	f.runGit("fsck", "--strict")
}

func TestLockHonorsCancellation(t *testing.T) {
	f := newFixture(t)
	tx, err := f.Lock(t.Context(), f.getAbsPath("dir"))
	f.assertNoError(err)
	defer tx.Unlock()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.Lock(canceled, f.getAbsPath("dir/inside"))
	assertCode(t, err, api.Canceled)
	f.edit("beside=1")
}

// concurrentWriter calls write between a transaction's reads and its writes.
type concurrentWriter struct {
	NopRecorder
	write func()
}

func (w concurrentWriter) Changing([]string) func() {
	w.write()
	return func() {}
}

func TestConcurrentExternalWriteIsPreserved(t *testing.T) {
	for _, name := range []string{"existing", "new"} {
		f := newFixture(t)
		f.writeFile("existing", "old")
		f.writeFile("a", "old")
		f.recorder = concurrentWriter{write: func() { f.writeFile(name, "external edit") }}
		_, err := f.execute(newHeader("late"), f.newEditAction("a=new", name+"=new"))
		assertCode(t, err, api.RevisionConflict)
		f.assertContent(name, "external edit")
		f.assertContent("a", "old")
	}
}
