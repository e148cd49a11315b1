package execserver

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxRetainedBytes limits the output of one process that process/read can return again.
const maxRetainedBytes = 1 << 20

type notifyFunc func(ctx context.Context, method string, params any)

// An outputLog numbers the events of a process, sends them as notifications, and retains the newest output for
// process/read.
type outputLog struct {
	processID string
	notify    notifyFunc

	// mu guards the fields below. It is held while an event is sent, so that events are sent in order.
	mu            sync.Mutex
	lastSeq       int
	chunks        []outputChunk
	retainedBytes int
	exitCode      *int
	// changed is closed and replaced at each event.
	changed chan struct{}
}

func newOutputLog(processID string, notify notifyFunc) *outputLog {
	return &outputLog{processID: processID, notify: notify, changed: make(chan struct{})}
}

// nextSeqLocked returns the sequence number of a new event, and wakes the readers.
func (l *outputLog) nextSeqLocked() int {
	close(l.changed)
	l.changed = make(chan struct{})
	l.lastSeq++
	return l.lastSeq
}

// appendOutput copies data. It does nothing after the process has exited.
func (l *outputLog) appendOutput(ctx context.Context, stream string, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(data) == 0 || l.exitCode != nil {
		return
	}
	chunk := outputChunk{ProcessID: l.processID, Seq: l.nextSeqLocked(), Stream: stream, Chunk: slices.Clone(data)}
	l.chunks = append(l.chunks, chunk)
	l.retainedBytes += len(data)
	for l.retainedBytes > maxRetainedBytes && len(l.chunks) > 1 {
		l.retainedBytes -= len(l.chunks[0].Chunk)
		l.chunks = l.chunks[1:]
	}
	l.notify(ctx, "process/output", chunk)
}

// finish reports the exit. sandboxDenied is always false: Codex would offer to retry without its sandbox, which
// changes nothing, because belay confines that command too.
func (l *outputLog) finish(ctx context.Context, exitCode int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.exitCode = &exitCode
	l.notify(ctx, "process/exited", object{"processId": l.processID, "seq": l.nextSeqLocked(), "exitCode": exitCode, "sandboxDenied": false})
	l.notify(ctx, "process/closed", object{"processId": l.processID, "seq": l.nextSeqLocked()})
}

func (l *outputLog) hasExited() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.exitCode != nil
}

// read returns the result of process/read. If there is no event after params.AfterSeq, it first waits for one.
func (l *outputLog) read(ctx context.Context, params *processParams) object {
	l.mu.Lock()
	defer l.mu.Unlock()
	if changed := l.changed; l.lastSeq <= params.AfterSeq && l.exitCode == nil {
		l.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(time.Duration(params.WaitMs) * time.Millisecond):
		}
		l.mu.Lock()
	}
	chunks, byteCount, nextSeq, exitCode := []outputChunk{}, 0, l.lastSeq+1, l.exitCode
	for _, chunk := range l.chunks {
		if chunk.Seq <= params.AfterSeq {
			continue
		}
		byteCount += len(chunk.Chunk)
		if params.MaxBytes > 0 && byteCount > params.MaxBytes && len(chunks) > 0 {
			nextSeq, exitCode = chunk.Seq, nil // the exit follows the remaining output
			break
		}
		chunks = append(chunks, chunk)
	}
	return object{"chunks": chunks, "nextSeq": nextSeq, "exited": exitCode != nil, "exitCode": exitCode, "closed": exitCode != nil}
}

// A streamWriter appends what is written to one stream of a log.
type streamWriter func(data []byte)

func (w streamWriter) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}

func (l *outputLog) newWriter(ctx context.Context, stream string) streamWriter {
	return func(data []byte) { l.appendOutput(ctx, stream, data) }
}
