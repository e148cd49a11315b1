package search

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"belay/internal/cores"
	"belay/internal/match"
	"belay/internal/match/probe"
	"belay/internal/search/declare"
	"belay/internal/text"
)

// A Query specifies what Grep matches.
type Query struct {
	Pattern *match.Pattern
	// Definitions restricts the result to lines that declare an identifier that Pattern matches.
	// Pattern should be compiled with match.Options.Word.
	Definitions bool
}

// needsWholeFiles reports whether matching a line depends on other lines.
func (q Query) needsWholeFiles() bool { return q.Definitions || q.Pattern.SpansLines() }

// A Hit is a file with matching lines.
type Hit struct {
	*File
	Count  int
	shards []shard // set for a file larger than MaxIndexedBytes
}

// A Result has the exact match counts of a search. Rows reads the matching lines on demand.
type Result struct {
	Coverage
	Hits      []Hit // in path order
	LineCount int
	// Unfinished is set if the context was done before every file was read.
	Unfinished bool

	query Query
}

// A DirCount is the number of matching lines in the files directly inside one directory.
type DirCount struct {
	RealPath string
	Count    int
}

// CountByDir returns the match count of each directory, in descending order.
func (r *Result) CountByDir() []DirCount {
	var dirs []DirCount
	indexes := map[string]int{}
	for _, hit := range r.Hits {
		path := hit.tree.Abs(getParentDir(hit.Path))
		if _, seen := indexes[path]; !seen {
			indexes[path] = len(dirs)
			dirs = append(dirs, DirCount{RealPath: path})
		}
		dirs[indexes[path]].Count += hit.Count
	}
	slices.SortStableFunc(dirs, func(a, b DirCount) int { return b.Count - a.Count })
	return dirs
}

// A candidate is a file that the index did not exclude.
type candidate struct {
	*File
	data               []byte // the cached content, or nil
	spanStart, spanEnd int32  // its range in the shared spans slice; empty for the whole file
	count              int
	details            *candidateDetails // nil for most files, of which there may be millions
}

type candidateDetails struct {
	shards []shard
	err    error
}

func (c *candidate) prefetch(spans []span) {
	if c.data != nil && c.spanStart < c.spanEnd {
		prefetch(c.data[spans[c.spanStart].start:])
	}
}

// prefetch loads the first 2 KiB of text into the CPU cache. The scan prefetches the rest.
func prefetch(text []byte) { probe.Prefetch(text[:min(len(text), 2<<10)]) }

// Grep counts the matching lines of every selected file.
func (e *Engine) Grep(ctx context.Context, selection Selection, query Query) (*Result, error) {
	activeScans.Add(1)
	defer activeScans.Add(-1)
	var candidates []candidate
	var spans []span
	indexFilter, wholeFiles := newIndexQuery(query.Pattern), query.needsWholeFiles()
	p := &traversal{Selection: selection}
	defer p.release()
	if !query.Definitions {
		p.excludesBlock = indexFilter.excludesBlockLocked
	}
	p.visit = func(c *catalog, e *entry) {
		if query.Definitions && e.skipReason != Symlink && declare.LanguageOf(e.path) == nil {
			p.recordSkip(OtherLanguage, e.file.tree, e.path)
			return
		}
		if e.skipReason != searchable {
			p.recordSkip(e.skipReason, e.file.tree, e.path)
			return
		}
		p.ScannedCount++
		spanStart := len(spans)
		if e.segment != nil {
			if spans = indexFilter.appendCandidatesLocked(growIfFull(spans), c, e); len(spans) == spanStart {
				return
			}
			if wholeFiles || e.decoded {
				spans = spans[:spanStart]
			}
		}
		if len(candidates) == cap(candidates) && c != nil { // as growIfFull, but never far beyond the catalog's size
			candidates = slices.Grow(candidates, max(min(3*len(candidates), len(c.entries)-len(candidates)), 16))
		}
		candidates = append(candidates, candidate{File: e.file, data: e.data, spanStart: int32(spanStart), spanEnd: int32(len(spans))})
	}
	if err := e.traverse(ctx, p); err != nil {
		return nil, err
	}
	if p.unordered {
		slices.SortFunc(candidates, func(a, b candidate) int { return compareFiles(a.File, b.File) })
	}
	countCandidates(ctx, query, candidates, spans)
	return buildResult(query, p.Coverage, candidates), nil
}

func buildResult(query Query, coverage Coverage, candidates []candidate) *Result {
	result := &Result{Coverage: coverage, query: query}
	var readSkips Coverage // skips detected while reading
	for _, c := range candidates {
		var details candidateDetails
		if c.details != nil {
			details = *c.details
		}
		err := details.err
		if err == nil {
			if c.count > 0 {
				result.Hits = append(growIfFull(result.Hits), Hit{c.File, c.count, details.shards})
				result.LineCount += c.count
			}
			continue
		}
		result.ScannedCount--
		switch {
		case errors.Is(err, errBinary):
			readSkips.recordSkip(Binary, c.tree, c.Path)
		case errors.Is(err, errTooLarge):
			readSkips.recordSkip(TooLarge, c.tree, c.Path)
		case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
			result.Unfinished = true
		case !errors.Is(err, fs.ErrNotExist): // a file deleted since the sync has no matches
			readSkips.recordSkip(Unreadable, c.tree, c.Path)
		}
	}
	result.merge(&readSkips)
	return result
}

// countCandidates counts the matches in candidates on up to one goroutine per core.
func countCandidates(ctx context.Context, query Query, candidates []candidate, spans []span) {
	const filesPerWorker = 8 // below this count, the overhead of a thread wakeup exceeds the read time
	workerCount := min(cores.Count(), 1+len(candidates)/filesPerWorker)
	// Adjacent candidates usually share a directory, so workers claim them in batches.
	batchSize := min(1+len(candidates)/workerCount/16, 32)
	var next atomic.Int64
	work := func() {
		w := query.newWorker()
		defer w.close()
		var hit Hit
		for end := int(next.Add(int64(batchSize))); end-batchSize < len(candidates); end = int(next.Add(int64(batchSize))) {
			for i := end - batchSize; i < min(end, len(candidates)); i++ {
				if i+1 < len(candidates) {
					candidates[i+1].prefetch(spans)
				}
				c := &candidates[i]
				hit = Hit{File: c.File}
				err := ctx.Err()
				if err == nil {
					err = w.countMatches(ctx, &hit, c.data, spans[c.spanStart:c.spanEnd])
				}
				c.count = hit.Count
				if err != nil || hit.shards != nil {
					c.details = &candidateDetails{hit.shards, err}
				}
			}
		}
	}
	var group sync.WaitGroup
	for range workerCount - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
}

// A worker is the per-goroutine state of a search.
type worker struct {
	Query
	reader
	scanner *match.Scanner
}

func (q Query) newWorker() *worker { return &worker{Query: q, scanner: q.Pattern.NewScanner()} }

func (w *worker) countMatches(ctx context.Context, hit *Hit, data []byte, spans []span) (err error) {
	if hit.Size > MaxIndexedBytes && !w.needsWholeFiles() {
		if hit.shards, err = w.splitFile(ctx, hit.File); err != nil {
			return err
		} else if hit.shards != nil {
			return w.countShards(ctx, hit)
		}
	}
	countBlock := func(block []byte) bool {
		if !w.Definitions {
			hit.Count += w.scanner.Count(block)
			return true
		}
		for range w.iterateMatchingLines(hit.File, block) {
			hit.Count++
		}
		return true
	}
	if data != nil && recoverFault(func() { err = w.scanCached(ctx, data, spans, countBlock) }) {
		return err
	}
	hit.Count = 0
	return w.readBlocks(ctx, hit.File, spans, w.needsWholeFiles(), countBlock)
}

// scanCached is the equivalent of reader.readBlocks for a file whose content is cached in data.
func (w *worker) scanCached(ctx context.Context, data []byte, spans []span, countBlock func(block []byte) bool) error {
	if len(spans) == 0 {
		data, spans = text.Sniff(data).Decode(data), []span{{0, endOfFile}}
	}
	for i, s := range spans {
		if i+1 < len(spans) {
			prefetch(data[spans[i+1].start:])
		}
		rest := data[s.start:min(s.end, int64(len(data)))]
		for len(rest) > 2*bufferSize && !w.needsWholeFiles() {
			end := match.FindLineEnd(rest, bufferSize)
			countBlock(rest[:end])
			rest = rest[end:]
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		countBlock(rest)
	}
	return nil
}

// iterateMatchingLines yields the offset of each matching line in block and, with Definitions, its kind.
func (w *worker) iterateMatchingLines(file *File, block []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for start := range w.scanner.Lines(block) {
			kind := ""
			if w.Definitions {
				if kind = w.classifyDeclaration(file, block, start); kind == "" {
					continue
				}
			}
			if !yield(start, kind) {
				return
			}
		}
	}
}

func (w *worker) classifyDeclaration(file *File, source []byte, start int) (kind string) {
	const maxLineSize = 2000 // a longer line is assumed to be generated code
	line := source[start:match.FindLineEnd(source, start)]
	if len(line) > maxLineSize {
		return ""
	}
	for _, name := range w.Pattern.FindSpans(line) {
		if kind = declare.LanguageOf(file.Path).Kind(source, start+name[0], start+name[1]); kind != "" {
			break
		}
	}
	return kind
}
