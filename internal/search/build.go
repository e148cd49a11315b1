package search

import (
	"slices"
	"sync"

	"belay/internal/text"
)

const (
	// MaxIndexedBytes is the size in bytes of the largest file that is indexed.
	MaxIndexedBytes = 64 << 20
	// maxBatchCost is the total estimateScanCost of the files in one segment.
	maxBatchCost = 12 << 20
	// minBacklogBytes is the estimateScanCost that justifies a segment. Less is scanned in under 1 ms.
	minBacklogBytes = 512 << 10
	// textPerIndexByte is the approximate ratio of source bytes to signature bytes.
	textPerIndexByte = 9
)

// estimateScanCost estimates the cost of scanning f, in bytes. Opening a file costs about 4 KiB.
func estimateScanCost(f *File) int64 { return f.Size + 4<<10 }

// refresh syncs the catalog and starts indexing all unindexed files.
func (c *catalog) refresh() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.syncLocked(); err != nil {
		return err
	}
	c.startBuildLocked(1)
	return nil
}

func (c *catalog) startBuildIfDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startBuildLocked(minBacklogBytes)
}

// startBuildLocked starts a background build if c.backlogBytes has reached threshold.
func (c *catalog) startBuildLocked(threshold int64) {
	if c.buildDone != nil || c.backlogBytes < threshold || c.quota.limitBytes == 0 {
		return
	}
	c.buildDone = make(chan struct{})
	go func() {
		for plan := c.planBuild(); plan.batches != nil; plan = c.planBuild() {
			var running sync.WaitGroup
			for _, batch := range plan.batches {
				running.Add(1)
				submitBackground(func() {
					defer running.Done()
					c.indexBatch(batch, plan)
				})
			}
			running.Wait()
		}
	}()
}

// A buildPlan lists the next files to index, and which of them to cache in memory.
type buildPlan struct {
	batches        [][]*File
	copySmall      bool  // the quota permits copies of files up to maxCopyBytes
	minMappedBytes int64 // files of at least this size are memory-mapped
}

// planBuild selects the next batches. If there are none, it marks the build as finished.
func (c *catalog) planBuild() (p buildPlan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	freeBytes := c.quota.limitBytes - c.quota.usedBytes.Load()
	if c.backlogBytes > 0 && freeBytes >= maxBatchCost/2 { // a full index resumes only when a whole segment fits
		c.isFull = false
	}
	var sizes []int64
	batchCapacity := int64(0)
	for i := 0; i < len(c.entries) && c.backlogBytes > 0 && !c.isFull; i++ {
		e := &c.entries[i]
		// Segments are immutable, so one less than half live is compacted by reindexing.
		if e.skipReason == searchable && !e.processed || e.segment != nil && e.segment.liveChunks < e.segment.totalChunks/2 {
			if batchCapacity <= 0 {
				p.batches = append(p.batches, nil)
				batchCapacity = maxBatchCost
			}
			p.batches[len(p.batches)-1] = append(p.batches[len(p.batches)-1], e.file)
			batchCapacity -= estimateScanCost(e.file)
			if size := e.file.Size; size <= maxCopyBytes {
				freeBytes -= size
			} else if size <= MaxIndexedBytes {
				sizes = append(sizes, size)
				freeBytes -= size / textPerIndexByte
			}
		}
	}
	c.backlogBytes = 0
	if p.batches == nil {
		close(c.buildDone)
		c.buildDone = nil
	}
	p.copySmall, p.minMappedBytes = freeBytes > 0, maxCopyBytes+1
	if excess := len(sizes) - countAvailableMappings(); !c.tree.IsWatched() { // a mapping of a network file can be stale
		p.minMappedBytes = MaxIndexedBytes + 1
	} else if excess > 0 {
		slices.Sort(sizes)
		p.minMappedBytes = sizes[excess-1] + 1
	}
	return p
}

// An indexResult is the outcome of indexing one file.
type indexResult struct {
	location
	binary bool
	copied bool // the file's content is next in segmentBuilder.copies
}

// indexBatch builds a segment from files and points their entries at it.
func (c *catalog) indexBatch(files []*File, p buildPlan) {
	c.mu.Lock()
	needed := !c.isFull && c.entries != nil
	c.mu.Unlock()
	if !needed {
		return
	}
	builder, results := newSegmentBuilder(), make([]indexResult, len(files))
	for i, file := range files {
		results[i] = builder.addFile(file, p)
	}
	builder.reader.close()
	s, err := builder.buildSegment()

	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.reclaimer.flush()
	var copies []byte
	if err == nil {
		copies = s.memory[len(s.memory)-len(builder.copies):]
	}
	fits := err == nil && c.quota.usedBytes.Add(int64(len(s.memory))) <= c.quota.limitBytes
	c.isFull = c.isFull || !fits
	for i, file := range files {
		result := &results[i]
		if fits && result.copied {
			result.data, copies = copies[:file.Size], copies[file.Size:]
		}
		// A file changed during the build has a new entry, or gets one at the next sync.
		if index, found := c.findLocked(file.Path); fits && found && c.entries[index].file == file {
			c.setLocationLocked(index, s, result)
		} else if result.mapped {
			unmapFile(result.data)
		}
	}
	if err == nil {
		s.totalChunks = s.liveChunks
		c.freeIfEmptyLocked(s)
	}
}

func (c *catalog) setLocationLocked(index int, s *segment, result *indexResult) {
	c.clearLocationLocked(index)
	e := &c.entries[index]
	e.location, e.processed = result.location, true
	if e.chunkCount > 0 {
		e.segment = s
		s.liveChunks += int(e.chunkCount)
	}
	if result.binary {
		e.skipReason = Binary
	}
}

func (c *catalog) clearLocationLocked(index int) {
	e := &c.entries[index]
	if s := e.segment; s != nil {
		s.liveChunks -= int(e.chunkCount)
		if s.liveChunks < s.totalChunks/2 {
			c.backlogBytes += estimateScanCost(e.file) // deletions must also trigger a build
		}
		c.freeIfEmptyLocked(s)
	}
	if data := e.data; e.mapped {
		c.reclaimer.deferFree(func() { unmapFile(data) })
	}
	e.location = location{}
	c.invalidateBlockLocked(index)
}

func (c *catalog) freeIfEmptyLocked(s *segment) {
	if s.liveChunks == 0 {
		c.quota.usedBytes.Add(-int64(len(s.memory)))
		c.reclaimer.deferFree(func() { deallocate(s.memory) })
	}
}

// addFile adds file to the segment. It skips a file that exceeds MaxIndexedBytes, is unreadable, or
// has changed since the catalog listed it.
func (s *segmentBuilder) addFile(file *File, p buildPlan) (result indexResult) {
	data, mapped := s.loadFile(file, p)
	if data == nil {
		return result
	}
	recoverFault(func() {
		if result.binary = text.IsBinary(data); !result.binary {
			encoding := text.Sniff(data)
			result.location = s.addText(encoding.Decode(data))
			result.decoded = encoding.BOM != ""
		}
	})
	switch isText := result.chunkCount > 0; {
	case mapped && isText:
		result.data, result.mapped = data, true
	case mapped:
		unmapFile(data)
	case isText && p.copySmall && len(data) <= maxCopyBytes:
		s.copies = append(s.copies, data...)
		result.copied = true
	}
	return result
}

func (s *segmentBuilder) loadFile(file *File, p buildPlan) (data []byte, mapped bool) {
	if file.Size > MaxIndexedBytes {
		return nil, false
	}
	h, err := s.reader.open(file)
	if err != nil {
		return nil, false
	}
	defer h.close()
	if !h.matchesStat(file.FileStat) {
		return nil, false
	}
	if file.Size >= p.minMappedBytes {
		if data := h.mapFile(int(file.Size)); data != nil {
			return data, true
		}
	}
	s.buffer = slices.Grow(s.buffer[:0], int(file.Size)+1)[:file.Size+1] // the extra byte detects growth
	if n, _ := readFull(&section{h, span{0, endOfFile}, file.Size}, s.buffer); int64(n) != file.Size {
		return nil, false
	}
	return s.buffer[:file.Size], false
}

func (c *catalog) getStatus() (state string, files, indexed int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.entries {
		if e := &c.entries[i]; e.processed {
			files, indexed = files+1, indexed+1
		} else if e.skipReason == searchable {
			files++
		}
	}
	switch {
	case c.quota.limitBytes == 0:
		return StateOff, files, indexed
	case c.idleTimer == nil:
		return StateIdle, files, indexed
	case c.buildDone != nil:
		return StateBuilding, files, indexed
	case c.isFull:
		return StateFull, files, indexed
	}
	return StateReady, files, indexed
}
