package job

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"belay/internal/propertytest"
)

func writeOutput(o *Output, stream Stream, text string) {
	_, _ = io.WriteString(o.Writer(stream), text)
}

func readNew(t rapid.TB, o *Output, limit int) [2]Excerpt {
	t.Helper()
	excerpts, err := o.ReadNew(limit, nil)
	if err != nil {
		t.Fatal(err)
	}
	return excerpts
}

func TestFollowDeliversBothStreamsInTheOrderOfWriting(t *testing.T) {
	for _, lineCount := range []int{7, 3 * maxStreamSwitches} {
		o := newOutput(t.TempDir(), 1<<20)
		var lines []string
		for i := range lineCount {
			lines = append(lines, fmt.Sprintln(i))
			writeOutput(o, Stream(i%3%2), lines[i])
		}
		o.finish()
		var actual strings.Builder
		err := o.Follow(t.Context(), Offsets{}, func(chunk Chunk) error {
			actual.Write(chunk.Data)
			return nil
		})
		recent := strings.Join(lines[max(0, lineCount-maxStreamSwitches/2):], "")
		if err != nil || actual.Len() != len(strings.Join(lines, "")) || !strings.HasSuffix(actual.String(), recent) {
			t.Errorf("%d lines: error = %v, and the output is incomplete or reordered: %.100q", lineCount, err, actual.String())
		}
	}
}

func TestCleanLeavesWhatATerminalWouldShow(t *testing.T) {
	for raw, expected := range map[string]string{
		"a\x00b\xff\n\x1b[31mbad\x1b[0m\n10%\r55%\r100%\nok\r\n": "a\\x00b\\xff\nbad\n100%\nok\n",
		"fetching\r":                                   "fetching",
		"fetching\r\x1b[Kdone\n":                       "done\n",
		"fetching\r\x1b[K":                             "",
		"kept\x1b[K\n":                                 "kept\n",
		"spin\x1b[2K\x1b[1Gnext":                       "next",
		"a 1%\nb 1%\n\x1b[2Aa 9%\nb 9%\n":              "a 9%\nb 9%\n",
		"a 1%\nb 1%\n\x1b[2A\ra 9%\x1b[2B\rend":        "a 9%\nb 1%\nend",
		"a\nb\nc\n\x1b[2A\x1b[Jz\n":                    "a\nz\n",
		"before\n\x1b[H\x1b[2Jafter":                   "before\nafter",
		"-\b\\\b|\bé\bok":                              "ok",
		"\x1b]0;title\a\x1b]8;;x\x1b\\link\x1b(B\x1b7": "link",
		"\x1b]never ends\nnext":                        "\\x1b]never ends\nnext",
		"tab\there\x1b":                                "tab\there\\x1b",
	} {
		if actual := Clean([]byte(raw)); actual != expected {
			t.Errorf("Clean(%q) = %q, expected %q", raw, actual, expected)
		}
	}
}

func FuzzClean(f *testing.F) {
	f.Add([]byte("a\r\x1b[2A\x1b[31m\xff\b\x1b]0;t\a\n\x1b[99999999999999999999B"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		text := Clean(raw)
		control := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if !utf8.ValidString(text) || strings.ContainsFunc(text, control) {
			t.Errorf("Clean(%q) = %q, expected valid UTF-8 without control characters", raw, text)
		}
	})
}

func TestLogRetainsExactlyTheHeadAndTail(t *testing.T) {
	dir := t.TempDir()
	propertytest.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]int64{2, 1000, 100_000, 300_000}).Draw(t, "limit")
		o := newOutput(dir, limit)
		defer o.discard()
		var all []byte
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, int(limit)), 0, 6).Draw(t, "writes") {
			start := len(all)
			for i := range n {
				all = append(all, byte((start+i)%251))
			}
			writeOutput(o, Stdout, string(all[start:]))
		}
		o.finish()
		var retained int64
		err := o.Follow(t.Context(), Offsets{}, func(chunk Chunk) error {
			if !bytes.HasPrefix(all[chunk.Offset:], chunk.Data) {
				t.Fatalf("Follow returned a chunk at offset %d that differs from the written bytes", chunk.Offset)
			}
			retained += int64(len(chunk.Data))
			return nil
		})
		if err != nil || retained != min(limit, int64(len(all))) {
			t.Fatalf("Follow returned %d of %d bytes and error %v, expected all bytes up to the limit", retained, len(all), err)
		}
	})
}

func TestExcerptAndPagesLoseNothingAndSplitNoCharacter(t *testing.T) {
	dir := t.TempDir()
	propertytest.Check(t, func(t *rapid.T) {
		piece := rapid.SampledFrom([]string{"🚀", "é", "line\n", "x"})
		all := strings.Repeat("x", rapid.IntRange(0, 3).Draw(t, "shift"))
		for _, piece := range rapid.SliceOfN(piece, 1, 4).Draw(t, "pieces") {
			all += strings.Repeat(piece, rapid.IntRange(0, 6000).Draw(t, "count"))
		}
		limit := rapid.IntRange(256, 4096).Draw(t, "limit")
		o := newOutput(dir, 1<<20)
		defer o.discard()
		writeOutput(o, Stderr, all)
		o.finish()

		excerpt := readNew(t, o, limit)[Stderr]
		expected := all
		if excerpt.OmittedBytes > 0 {
			head := all[:excerpt.ResumeOffset]
			expected = head + formatOmissionMarker(head, excerpt.OmittedBytes) + all[excerpt.ResumeOffset+excerpt.OmittedBytes:]
		}
		if excerpt.Text != expected || len(expected) > limit || !utf8.ValidString(expected) {
			t.Fatalf("excerpt = %+v, expected the output's text as valid UTF-8 within the limit", excerpt)
		}
		var paged strings.Builder
		for page := (Page{HasMore: true}); page.HasMore; paged.WriteString(page.Text) {
			var err error
			if page, err = o.Page(Stderr, page.Next, limit); err != nil || len(page.Text) > limit {
				t.Fatal(len(page.Text), err)
			}
		}
		if paged.String() != all {
			t.Fatal("the concatenated pages differ from the output")
		}
	})
}

func TestDroppedBytesAreCountedAndPagedOver(t *testing.T) {
	o := newOutput(t.TempDir(), 4002)
	writeOutput(o, Stdout, strings.Repeat("🚀", 10_000)+"end")
	o.finish()
	if excerpt := readNew(t, o, 1000)[Stdout]; excerpt.DroppedBytes != 40_003-4002 || !strings.HasSuffix(excerpt.Text, "🚀end") {
		t.Errorf("excerpt = %+v, expected 36001 dropped bytes and the suffix 🚀end", excerpt)
	}
	var text strings.Builder
	var dropped int64
	for page := (Page{HasMore: true}); page.HasMore; dropped += page.DroppedBytes {
		page, _ = o.Page(Stdout, page.Next, 1000)
		text.WriteString(page.Text)
	}
	if expected := strings.Repeat("🚀", 999) + "end"; text.String() != expected || dropped < 40_003-4002 {
		t.Errorf("dropped bytes = %d, paged text = %q; expected at least 36001, and 999 🚀 followed by end", dropped, text.String())
	}
}

func TestIncompleteSequenceIsLeftForTheNextRead(t *testing.T) {
	o := newOutput(t.TempDir(), 1<<20)
	for _, step := range [][2]string{{"a\xf0\x9f", "a"}, {"\x9a\x80\x1b[3", "🚀"}, {"1mred\xf0", "red"}} {
		writeOutput(o, Stdout, step[0])
		if actual := readNew(t, o, 1000)[Stdout].Text; actual != step[1] {
			t.Errorf("after writing %q: excerpt text = %q, expected %q", step[0], actual, step[1])
		}
	}
	o.finish()
	if actual := readNew(t, o, 1000)[Stdout].Text; actual != `\xf0` {
		t.Errorf("excerpt text after the output ended = %q, expected the escaped byte \\xf0", actual)
	}
}

func TestLargeStreamDoesNotDisplaceTheOther(t *testing.T) {
	o := newOutput(t.TempDir(), 1<<20)
	writeOutput(o, Stdout, strings.Repeat("noise\n", 10_000))
	writeOutput(o, Stderr, "the cause\n")
	excerpts := readNew(t, o, 1000)
	if excerpts[Stderr].Text != "the cause\n" || len(excerpts[Stdout].Text) < 700 {
		t.Errorf("excerpts = %+v, expected all of stderr and at least 700 bytes of stdout", excerpts)
	}
}

func TestTailIsRetainedWhenTheDiskFails(t *testing.T) {
	o := newOutput(filepath.Join(t.TempDir(), "missing"), 64<<20)
	for i := range 100_000 {
		writeOutput(o, Stdout, fmt.Sprintln(i))
	}
	excerpt := readNew(t, o, 1000)[Stdout]
	if !strings.HasPrefix(excerpt.Text, "0\n1\n") || !strings.HasSuffix(excerpt.Text, "\n99999\n") || excerpt.DroppedBytes == 0 {
		t.Errorf("excerpt = %+v, expected the first and last lines and nonzero Dropped", excerpt)
	}
}

func TestBackpressureDropsNoOutput(t *testing.T) {
	o := newOutput(t.TempDir(), 1000)
	defer o.discard()
	o.follower = new(Offsets)
	all := strings.Repeat("0123456789", 20_000)
	go func() {
		writeOutput(o, Stdout, all)
		o.finish()
	}()
	var actual []byte
	err := o.FollowAll(t.Context(), func(chunk Chunk) error {
		actual = append(actual, chunk.Data...)
		return nil
	})
	if err != nil || string(actual) != all {
		t.Errorf("Follow returned %d of %d bytes and error %v, expected the whole output", len(actual), len(all), err)
	}
}

func TestWaitForMatchMatchesOnlyNewCleanedText(t *testing.T) {
	o := newOutput(t.TempDir(), 1<<20)
	ready := regexp.MustCompile(`(?m)^ready on \d+`)
	writeOutput(o, Stdout, "ready on 1\n")
	readNew(t, o, 1000)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if o.WaitForMatch(cancelled, ready) {
		t.Error("WaitForMatch = true for earlier output, expected false")
	}
	go func() {
		for _, piece := range []string{"noise\nrea", "dy on \x1b[", "1m80"} {
			writeOutput(o, Stderr, piece)
		}
	}()
	if !o.WaitForMatch(t.Context(), ready) {
		t.Error("WaitForMatch = false for new matching output, expected true")
	}
	readNew(t, o, 1000)
	o.finish()
	if o.WaitForMatch(t.Context(), ready) {
		t.Error("WaitForMatch = true after finish, expected false")
	}
}
