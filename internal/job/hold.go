package job

import (
	"io"
	"sync"
	"time"
)

// A Hold releases its output after this many bytes, or this long after the first.
const (
	maxBufferedBytes  = 4 << 20
	maxBufferDuration = 5 * time.Second
)

// A Hold delays the output of a command that may have to be run again, and passes on only output that its
// validate function has accepted since the command wrote it.
type Hold struct {
	output   *Output
	validate func(stream Stream, data []byte) error

	mu         sync.Mutex // guards the fields below
	streams    [2][]byte
	segments   []bufferedSegment // the order of the bytes in streams
	timer      *time.Timer
	isReleased bool
	err        error
}

type bufferedSegment struct {
	stream Stream
	length int
}

// NewHold returns a Hold for a command of j. It calls validate with all the output, in order within each stream, and
// at least once after the last. After an error it discards the output, and stops j if it has already released some.
func (j *Job) NewHold(validate func(stream Stream, data []byte) error) *Hold {
	h := &Hold{output: j.Output}
	h.validate = func(stream Stream, data []byte) error {
		err := validate(stream, data)
		if err != nil && h.isReleased {
			j.Stop(err)
		}
		return err
	}
	return h
}

// Writer returns a writer that appends to a stream and never fails.
func (h *Hold) Writer(stream Stream) io.Writer { return bufferingWriter{h, stream} }

type bufferingWriter struct {
	hold   *Hold
	stream Stream
}

func (w bufferingWriter) Write(data []byte) (int, error) {
	h := w.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.err != nil || len(data) == 0:
	case h.isReleased:
		if h.err = h.validate(w.stream, data); h.err == nil {
			return h.output.Writer(w.stream).Write(data)
		}
	default:
		h.streams[w.stream] = append(h.streams[w.stream], data...)
		h.segments = append(h.segments, bufferedSegment{w.stream, len(data)})
		if len(h.streams[Stdout])+len(h.streams[Stderr]) > maxBufferedBytes {
			h.releaseLocked()
		} else if h.timer == nil {
			h.timer = time.AfterFunc(maxBufferDuration, func() { _, _ = h.Release() })
		}
	}
	return len(data), nil
}

// Release validates and passes on the held output. If it fails, isReleased reports whether earlier output was passed on.
func (h *Hold) Release() (isReleased bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.releaseLocked()
	return h.isReleased, h.err
}

func (h *Hold) releaseLocked() {
	if h.timer != nil {
		h.timer.Stop()
	}
	streams, segments := h.streams, h.segments
	h.streams, h.segments = [2][]byte{}, nil
	for stream, data := range streams {
		if h.err == nil {
			h.err = h.validate(Stream(stream), data)
		}
	}
	if h.err != nil {
		return
	}
	h.isReleased = true
	for _, segment := range segments {
		_, _ = h.output.Writer(segment.stream).Write(streams[segment.stream][:segment.length])
		streams[segment.stream] = streams[segment.stream][segment.length:]
	}
}
