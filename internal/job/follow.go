package job

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"sync"
)

// maxUnreadBytes is how far a command may write ahead of a follower that applies backpressure.
const maxUnreadBytes = 2 * chunkBytes

// A Chunk is raw output. Offset is past the end of the previous chunk if bytes in between were
// dropped.
type Chunk struct {
	Stream Stream
	Offset int64
	Data   []byte
}

// Follow calls deliver with all output from the given offsets until the job finishes. A chunk's
// Data is valid only during the call.
func (o *Output) Follow(ctx context.Context, from Offsets, deliver func(Chunk) error) error {
	return o.follow(ctx, &from, deliver)
}

// FollowAll is like Follow from offset 0, for the single follower of a job with Spec.Backpressure.
func (o *Output) FollowAll(ctx context.Context, deliver func(Chunk) error) error {
	o.mu.Lock()
	position := cmp.Or(o.follower, new(Offsets))
	o.mu.Unlock()
	defer o.releaseBackpressure()
	return o.follow(ctx, position, deliver)
}

func (o *Output) releaseBackpressure() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.follower = nil
	o.notifyLocked()
}

// writableLocked returns how many bytes can be written to stream before its writer blocks.
func (o *Output) writableLocked(stream Stream) int64 {
	log := &o.logs[stream]
	writable := min(log.tailBytes, maxUnreadBytes)
	if o.follower != nil {
		writable -= log.sizeBytes - o.follower[stream]
	}
	return writable
}

// isBlocked reports whether a writer is blocked by backpressure.
func (o *Output) isBlocked() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.writableLocked(Stdout) <= 0 || o.writableLocked(Stderr) <= 0
}

func (o *Output) follow(ctx context.Context, position *Offsets, deliver func(Chunk) error) error {
	buffer := chunkPool.Get().(*[chunkBytes]byte)
	defer chunkPool.Put(buffer)
	for first := Stdout; ; {
		chunk, err := o.nextChunk(ctx, position, first, buffer[:])
		if chunk == nil {
			return err
		}
		if err := deliver(*chunk); err != nil {
			return err
		}
		first = chunk.Stream.getOtherStream()
	}
}

// nextChunk waits for output past position and advances position. It returns output in the order
// of writing. Where that is lost, it checks the stream first before the other. At EOF it returns
// nil and no error.
func (o *Output) nextChunk(ctx context.Context, position *Offsets, first Stream, buffer []byte) (*Chunk, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; ctx.Err() == nil; o.waitLocked(ctx) {
		end := o.findNextSwitchLocked(*position)
		for _, stream := range [...]Stream{first, first.getOtherStream()} {
			unread := end[stream] - position[stream]
			if unread <= 0 {
				continue
			}
			data, start, err := o.logs[stream].read(buffer[:min(int64(len(buffer)), unread)], position[stream])
			if err != nil {
				return nil, err
			}
			position[stream] = start + int64(len(data))
			if position == o.follower {
				o.notifyLocked()
			}
			return &Chunk{stream, start, data}, nil
		}
		if o.finished {
			return nil, nil
		}
	}
	return nil, ctx.Err()
}

// maxLineBytes bounds how much of one line WaitForMatch buffers.
const maxLineBytes = 64 << 10

// WaitForMatch waits until the cleaned text since the last ReadNew matches pattern, and reports
// whether it did before the job finished or ctx ended. An incomplete line can match, so prompts
// are found.
func (o *Output) WaitForMatch(ctx context.Context, pattern *regexp.Regexp) (matched bool) {
	o.mu.Lock()
	from := o.readOffsets
	o.mu.Unlock()

	// Existing output is searched even if ctx has ended, as it has for a caller with no timeout.
	backlog := o.Sizes()
	search, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	armCancel := sync.OnceValue(func() func() bool { return context.AfterFunc(ctx, cancel) })
	defer func() { armCancel()() }()
	if from == backlog {
		armCancel()
	}
	var lines [2][]byte
	_ = o.Follow(search, from, func(chunk Chunk) error { // matched is the result, whatever the error
		pending := lines[chunk.Stream]
		pending = append(pending, chunk.Data...)
		matched = pattern.MatchString(Clean(trimIncomplete(pending)))
		if matched {
			cancel()
		}
		start := max(bytes.LastIndexByte(pending, '\n')+1, len(pending)-maxLineBytes)
		lines[chunk.Stream] = append(pending[:0], pending[start:]...)
		from[chunk.Stream] = chunk.Offset + int64(len(chunk.Data))
		if from[Stdout] >= backlog[Stdout] && from[Stderr] >= backlog[Stderr] {
			armCancel()
		}
		return nil
	})
	return matched
}

// LastLine returns the newest line of text on either stream, to show what a job is doing.
func (o *Output) LastLine() string {
	const lineBytes = 200
	o.mu.Lock()
	defer o.mu.Unlock()
	log := &o.logs[o.latest]
	raw, _, err := log.read(make([]byte, lineBytes), max(log.sizeBytes-lineBytes, 0))
	if err != nil {
		return ""
	}
	shown := bytes.TrimSpace([]byte(Clean(trimIncomplete(trimPartialRune(raw)))))
	return string(shown[bytes.LastIndexByte(shown, '\n')+1:])
}
