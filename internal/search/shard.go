package search

import (
	"bytes"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"belay/internal/cores"
	"belay/internal/text"
)

// shardBytes is the approximate size of a shard.
const shardBytes = 2 << 20

// A shard is a part of a file larger than MaxIndexedBytes. Shards are counted in parallel, and only
// those with a match are read again to produce rows.
type shard struct {
	span
	lineCount, matchCount int
}

// splitFile splits file into shards at line boundaries. It returns none for a file that is binary
// or has a BOM, because that must be read from its start.
func (r *reader) splitFile(ctx context.Context, file *File) (shards []shard, err error) {
	h, err := r.open(file)
	if err != nil {
		return nil, err
	}
	defer h.close()
	buffer := make([]byte, text.SniffBytes)
	readAt := func(offset int64) (data []byte, err error) {
		n, err := readFull(&section{h, span{offset, endOfFile}, file.Size}, buffer)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return buffer[:n], errors.Join(err, ctx.Err())
	}
	if head, err := readAt(0); err != nil || text.IsBinary(head) || text.Sniff(head).BOM != "" {
		return nil, err
	}
	for shardStart, offset := int64(0), int64(shardBytes); ; {
		data, err := readAt(offset)
		if err != nil {
			return nil, err
		} else if len(data) == 0 {
			return append(shards, shard{span: span{shardStart, endOfFile}}), nil
		}
		if end := bytes.IndexByte(data, '\n'); end >= 0 {
			shardEnd := offset + int64(end) + 1
			shards = append(shards, shard{span: span{shardStart, shardEnd}})
			shardStart = shardEnd
			offset = shardEnd + shardBytes
			continue
		}
		offset += int64(len(data))
		if offset-shardStart > MaxBufferSize+shardBytes {
			return nil, errTooLarge
		}
	}
}

// countShards sets the counts of hit.shards, and hit.Count.
func (q Query) countShards(ctx context.Context, hit *Hit) error {
	group, ctx := errgroup.WithContext(ctx)
	for first, workers := 0, cores.Count(); first < workers; first++ {
		group.Go(func() (err error) {
			w := q.newWorker()
			defer w.close()
			for i := first; i < len(hit.shards) && err == nil; i += workers {
				s := &hit.shards[i]
				err = w.readBlocks(ctx, hit.File, []span{s.span}, false, func(block []byte) bool {
					s.lineCount, s.matchCount = s.lineCount+bytes.Count(block, []byte{'\n'}), s.matchCount+w.scanner.Count(block)
					return true
				})
			}
			return err
		})
	}
	err := group.Wait()
	for _, s := range hit.shards {
		hit.Count += s.matchCount
	}
	return err
}

// collectShards reads the shards that contain rows or context lines.
func (c *collector) collectShards(ctx context.Context, shards []shard) {
	more := true
	for i := 0; i < len(shards) && more; i++ {
		s := shards[i]
		hasAfterContext := c.pendingRow != nil && len(c.pendingRow.After) < c.After
		hasBeforeContext := c.Before > 0 && i+1 < len(shards) && (s.matchCount+shards[i+1].matchCount > c.skipCount || shards[i+1].lineCount < c.Before)
		if s.matchCount <= c.skipCount && !hasAfterContext && !hasBeforeContext {
			c.skipCount, c.lineCount, c.recentLines = c.skipCount-s.matchCount, c.lineCount+s.lineCount, nil
			continue
		}
		err := c.readBlocks(ctx, c.file, []span{s.span}, false, func(block []byte) bool {
			more = c.collectBlock(block)
			return more
		})
		more = more && err == nil
	}
}
