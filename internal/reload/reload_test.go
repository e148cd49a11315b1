package reload

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// A fixture is a File that contains an integer, with counts of its callbacks.
type fixture struct {
	File[int]

	readCount, parseCount, errorCount int
}

func newFixture(t *testing.T) *fixture {
	f := new(fixture)
	f.Paths = []string{filepath.Join(t.TempDir(), "value")}
	f.Read = func(path string) ([]byte, error) {
		f.readCount++
		return os.ReadFile(path)
	}
	f.Parse = func(contents [][]byte) (int, error) {
		f.parseCount++
		return strconv.Atoi(string(contents[0]))
	}
	f.OnError = func(error) { f.errorCount++ }
	return f
}

func (f *fixture) writeFile(t *testing.T, content string, mtime time.Time) {
	t.Helper()
	if err := os.WriteFile(f.Paths[0], []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(f.Paths[0], mtime, mtime); err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) assertValue(t *testing.T, expected int) {
	t.Helper()
	if actual, err := f.Load(); actual != expected || err != nil {
		t.Errorf("Load() = %d, %v; expected %d", actual, err, expected)
	}
}

func TestLoadDetectsAnEditThatPreservesSizeAndMtime(t *testing.T) {
	f, mtime := newFixture(t), time.Now().Add(-time.Hour)
	f.writeFile(t, "1", mtime)
	f.assertValue(t, 1)
	f.assertValue(t, 1)
	f.writeFile(t, "2", mtime)
	f.assertValue(t, 2)
	if f.parseCount != 2 {
		t.Errorf("parseCount = %d, expected 2", f.parseCount)
	}
}

func TestTrustStatSkipsReadsOfAnUnchangedFile(t *testing.T) {
	f := newFixture(t)
	f.TrustStat = true
	for value := range 2 {
		f.writeFile(t, strconv.Itoa(value), time.Now().Add(-time.Duration(value+1)*time.Hour))
		f.assertValue(t, value)
		f.assertValue(t, value)
	}
	if f.readCount != 2 {
		t.Errorf("readCount = %d, expected 2", f.readCount)
	}
}

func TestOnErrorIsCalledOnceForEachNewError(t *testing.T) {
	f := newFixture(t)
	assertErrorCount := func(expected int) {
		t.Helper()
		for range 2 {
			if _, err := f.Load(); err == nil || f.errorCount != expected {
				t.Errorf("error = %v, errorCount = %d; expected an error and %d", err, f.errorCount, expected)
			}
		}
	}
	assertErrorCount(0) // the file has never existed
	f.writeFile(t, "invalid", time.Now())
	assertErrorCount(1)
	if err := os.Remove(f.Paths[0]); err != nil {
		t.Fatal(err)
	}
	assertErrorCount(2)
	f.writeFile(t, "3", time.Now())
	f.assertValue(t, 3)
}
