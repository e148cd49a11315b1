package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"belay/api"
)

// A process that escaped from an unconfined command can keep a pipe open indefinitely. So after
// the command exits, reading stops on an idle timeout, or after more bytes than a pipe's capacity.
const (
	drainIdleTimeout = time.Second
	drainBytes       = 1 << 20
)

// streams are the pipes and the terminal between the daemon and a command.
type streams struct {
	childFiles [3]*os.File // the command's stdin, stdout and stderr
	input      *os.File    // nil if stdin is empty
	outputs    [2]*os.File // by Stream; stderr is nil if it is merged
	terminal   *os.File    // the master side, which is then also an output and perhaps the input

	inputLock chan struct{} // a cancellable lock that guards writes to input, and lastInput
	lastInput string        // the id of the last input that was written
	copiers   sync.WaitGroup
}

func openStreams(command Command) (*streams, error) {
	s := &streams{inputLock: make(chan struct{}, 1)}
	if err := s.open(command); err != nil {
		s.closeChildFiles()
		s.closeParentFiles()
		return nil, err
	}
	return s, nil
}

func (s *streams) open(command Command) (err error) {
	pty := command.Pty
	if pty != nil {
		s.terminal, s.childFiles[1], err = openTerminal()
		s.outputs[Stdout] = s.terminal
		if err == nil {
			err = s.Resize(pty)
		}
	} else {
		s.outputs[Stdout], s.childFiles[1], err = os.Pipe()
	}
	if err != nil {
		return err
	}
	if command.MergeStderr || pty != nil && !pty.PipeStderr {
		s.childFiles[2] = s.childFiles[1]
	} else if s.outputs[Stderr], s.childFiles[2], err = os.Pipe(); err != nil {
		return err
	}
	if pty != nil && !pty.PipeStdin {
		s.input, s.childFiles[0] = s.terminal, s.childFiles[1]
	} else if command.OpenStdin || len(command.Stdin) > 0 {
		s.childFiles[0], s.input, err = os.Pipe()
	}
	return err
}

func (s *streams) closeChildFiles() { closeAll(s.childFiles[:]...) }

func (s *streams) closeParentFiles() { closeAll(s.input, s.outputs[Stdout], s.outputs[Stderr]) }

// closeAll closes pipes and terminals, which have nothing to flush. Any may be nil or appear twice.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// start begins to copy the command's input and output. exited is closed when its last process
// exits.
func (s *streams) start(getWriter func(Stream) io.Writer, command Command, exited <-chan struct{}) {
	for stream, source := range s.outputs {
		if source != nil {
			s.copiers.Go(func() { copyOutput(getWriter(Stream(stream)), source, exited) })
		}
	}
	if len(command.Stdin) > 0 {
		s.inputLock <- struct{}{}
		go func() {
			defer func() { <-s.inputLock }()
			_, _ = s.input.Write(command.Stdin) // a command need not read its input
			if !command.OpenStdin && s.input != s.terminal {
				closeAll(s.input)
			}
		}()
	}
}

func copyOutput(to io.Writer, from *os.File, exited <-chan struct{}) {
	buffer := chunkPool.Get().(*[chunkBytes]byte)
	defer chunkPool.Put(buffer)
	canGrow := true
	for drained := 0; drained <= drainBytes; {
		draining := isClosed(exited)
		if draining {
			_ = from.SetReadDeadline(time.Now().Add(drainIdleTimeout))
		}
		n, err := from.Read(buffer[:])
		_, _ = to.Write(buffer[:n])
		if err != nil { // a terminal reports its end as EIO
			return
		}
		if draining {
			drained += n
		} else if canGrow && n >= memoryBytes { // a user's pipes share a quota, so only a full pipe is grown
			growPipe(from)
			canGrow = false
		}
	}
}

// drain waits for the last output of a command that has exited, and closes the streams.
func (s *streams) drain() {
	for _, source := range s.outputs {
		_ = source.SetReadDeadline(time.Now().Add(drainIdleTimeout))
	}
	s.copiers.Wait()
	s.closeParentFiles()
}

// Input writes data to the command's stdin, and then sends EOF if end is set. On a terminal EOF is
// Ctrl-D, which can be sent more than once. Input with the same id as the previous one is a
// resend.
func (s *streams) Input(ctx context.Context, id string, data []byte, end bool) error {
	closedInput := api.Errorf(api.InvalidArgument, "the job's stdin is closed").
		Next("To send input, call run with background=true and either open_stdin=true or pty=true.")
	if s.input == nil {
		return closedInput
	}
	if end && s.input == s.terminal {
		data = append(slices.Clip(data), 'D'&0x1f)
	}
	n, err := s.write(ctx, id, data)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return api.Errorf(api.TimedOut, "the job is not reading its input: it read %d of %d bytes", n, len(data)).
			WithEffect(api.EffectPartial).Next("Call job with action=wait, then send the rest.")
	case err != nil && n > 0:
		return api.Errorf(api.InvalidArgument, "the job's stdin closed after it read %d of %d bytes", n, len(data)).
			WithEffect(api.EffectPartial).Next("Call job with action=wait, to see how it ended.")
	case err != nil:
		return closedInput
	case end && s.input != s.terminal:
		closeAll(s.input)
	}
	return nil
}

func (s *streams) write(ctx context.Context, id string, data []byte) (int, error) {
	select {
	case s.inputLock <- struct{}{}:
		defer func() { <-s.inputLock }()
	case <-ctx.Done():
		return 0, os.ErrDeadlineExceeded
	}
	if id == s.lastInput {
		return len(data), nil
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = s.input.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	n, err := s.input.Write(data)
	if err == nil {
		s.lastInput = id
	}
	if !stop() {
		<-interrupted
		_ = s.input.SetWriteDeadline(time.Time{})
	}
	return n, err
}

// Resize sets the size of the command's terminal. A zero dimension gets its default.
func (s *streams) Resize(size *api.Terminal) error {
	if s.terminal == nil {
		return api.Errorf(api.InvalidArgument, "the job has no terminal").Next("Call run with pty=true.")
	}
	return resizeTerminal(s.terminal, uint16(cmp.Or(size.Rows, 40)), uint16(cmp.Or(size.Columns, 120)))
}
