package job

import (
	"context"
	"io"
	"slices"
	"sort"
	"sync"
)

// A Stream is one of a job's two outputs.
type Stream int

// The streams. Whatever a terminal shows counts as Stdout.
const (
	Stdout Stream = iota
	Stderr
)

func (s Stream) String() string { return [...]string{"stdout", "stderr"}[s] }

func (s Stream) getOtherStream() Stream { return 1 - s }

// Offsets is a position in each stream, in bytes since the job began.
type Offsets [2]int64

// chunkBytes is the size of the buffer for copies from a pipe to a log, and from a log to a
// follower.
const chunkBytes = 256 << 10

var chunkPool = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// Output is what a job has printed: the head and tail of each stream, as raw bytes.
type Output struct {
	mu             sync.Mutex // guards all fields
	logs           [2]log
	readOffsets    Offsets   // where the last ReadNew ended
	latest         Stream    // the one written last
	streamSwitches []Offsets // the sizes at each recent change of latest, which give the order of the output
	finished       bool
	changed        chan struct{} // made on demand, closed at the next change
	follower       *Offsets      // the position of the follower that applies backpressure, if any
}

func newOutput(dir string, limit int64) *Output {
	empty := log{dir: dir, headBytes: limit / 2, tailBytes: limit - limit/2}
	return &Output{logs: [2]log{empty, empty}}
}

// Writer returns a writer that appends to a stream and never fails.
func (o *Output) Writer(stream Stream) io.Writer { return streamWriter{o, stream} }

type streamWriter struct {
	output *Output
	stream Stream
}

func (w streamWriter) Write(data []byte) (int, error) {
	o, log := w.output, &w.output.logs[w.stream]
	o.mu.Lock()
	defer o.mu.Unlock()
	for rest := data; len(rest) > 0; {
		capacity := o.writableLocked(w.stream)
		if capacity <= 0 {
			o.waitLocked(context.Background())
			continue
		}
		n := min(int64(len(rest)), capacity)
		if w.stream != o.latest {
			o.recordSwitchLocked()
		}
		log.append(rest[:n])
		rest, o.latest = rest[n:], w.stream
		o.notifyLocked()
	}
	return len(data), nil
}

// maxStreamSwitches bounds Output.streamSwitches. The order of older output is lost.
const maxStreamSwitches = 4096

func (o *Output) recordSwitchLocked() {
	if len(o.streamSwitches) == maxStreamSwitches {
		o.streamSwitches = slices.Delete(o.streamSwitches, 0, maxStreamSwitches/2)
	}
	o.streamSwitches = append(o.streamSwitches, o.sizesLocked())
}

// findNextSwitchLocked returns the offsets up to which output after position can be read in the
// order in which it was written.
func (o *Output) findNextSwitchLocked(position Offsets) Offsets {
	index := sort.Search(len(o.streamSwitches), func(i int) bool {
		return o.streamSwitches[i][Stdout] > position[Stdout] || o.streamSwitches[i][Stderr] > position[Stderr]
	})
	if index == len(o.streamSwitches) {
		return o.sizesLocked()
	}
	return o.streamSwitches[index]
}

// Sizes returns how many bytes were written to each stream, including dropped ones.
func (o *Output) Sizes() Offsets {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sizesLocked()
}

func (o *Output) sizesLocked() Offsets {
	return Offsets{o.logs[Stdout].sizeBytes, o.logs[Stderr].sizeBytes}
}

// waitLocked releases o.mu until the output changes or ctx ends.
func (o *Output) waitLocked(ctx context.Context) {
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	changed := o.changed
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (o *Output) notifyLocked() {
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

func (o *Output) finish() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = true
	o.notifyLocked()
}

// retainedBytes returns how many bytes are stored.
func (o *Output) retainedBytes() (total int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, log := range o.logs {
		total += min(log.sizeBytes, log.headBytes+log.tailBytes)
	}
	return total
}

// discard frees the disk space. Output that fits in memory stays, for a resent call that will read
// it.
func (o *Output) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for stream := range o.logs {
		if log := &o.logs[stream]; log.file != nil {
			log.shrink()
		}
	}
}
