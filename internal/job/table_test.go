package job

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/session"
)

// runUntilStopped is Work that returns only when stopped, with the cause.
func runUntilStopped(ctx context.Context, _ *Job) (proto.Message, error) {
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

func returnImmediately(context.Context, *Job) (proto.Message, error) { return &api.JobReport{}, nil }

// runWithFakeClock runs a test on a fake clock.
func runWithFakeClock(t *testing.T, test func(t *testing.T, table *Table, start func(Spec, Work) *Job)) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(t.TempDir())
		defer table.Close()
		test(t, table, func(spec Spec, work Work) *Job {
			spec.OutputLimit = 1 << 20
			job, err := table.Start(t.Context(), spec, work)
			if err != nil {
				t.Fatal(err)
			}
			return job
		})
	})
}

func assertStopped(t *testing.T, job *Job, cause error) {
	t.Helper()
	synctest.Wait()
	if job.Running() {
		t.Fatalf("job %q is running, expected it to have ended", job.ID)
	}
	if _, err := job.Result(); !errors.Is(err, cause) {
		t.Fatalf("job %q ended with %v, expected %v", job.ID, err, cause)
	}
}

func assertRunning(t *testing.T, job *Job) {
	t.Helper()
	time.Sleep(time.Hour)
	if !job.Running() {
		t.Fatalf("job %q has ended, expected it to be running", job.ID)
	}
}

func TestJobIsPromotedBeforeTheCallersDeadline(t *testing.T) {
	runWithFakeClock(t, func(t *testing.T, _ *Table, start func(Spec, Work) *Job) {
		job := start(Spec{}, runUntilStopped)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
		defer cancel()
		if job.Await(ctx) || job.Elapsed() != 45*time.Second {
			t.Fatalf("Await returned after %v, expected false after 45s", job.Elapsed())
		}
		cancel()
		assertRunning(t, job)
	})
}

func TestCancellationStopsTheJobUnlessTheCallIsResent(t *testing.T) {
	runWithFakeClock(t, func(t *testing.T, _ *Table, start func(Spec, Work) *Job) {
		var resent atomic.Bool
		resent.Store(true)
		job := start(Spec{Resent: resent.Load}, runUntilStopped)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		go job.Await(ctx)
		assertRunning(t, job)
		resent.Store(false)
		time.Sleep(time.Second)
		assertStopped(t, job, ErrCancelled)
	})
}

func TestEachClientHasItsOwnLimit(t *testing.T) {
	runWithFakeClock(t, func(t *testing.T, table *Table, start func(Spec, Work) *Job) {
		start(Spec{ID: "first", Limit: 1}, runUntilStopped)
		start(Spec{ID: "first", Limit: 1, Session: session.Key{Client: "other"}}, runUntilStopped)
		if _, err := table.Start(t.Context(), Spec{ID: "second", Limit: 1}, runUntilStopped); api.CodeOf(err) != api.QuotaExceeded {
			t.Errorf("Start error above the job limit = %v, expected QuotaExceeded", err)
		}
	})
}

func TestFailedJobCanBeTriedAgain(t *testing.T) {
	runWithFakeClock(t, func(t *testing.T, _ *Table, start func(Spec, Work) *Job) {
		if _, err := start(Spec{}, func(context.Context, *Job) (proto.Message, error) { panic("fault") }).Result(); err == nil {
			t.Fatal("Result error = nil for a job that panicked, expected an error")
		}
		if _, err := start(Spec{}, returnImmediately).Result(); err != nil {
			t.Error(err)
		}
	})
}

func TestEndSessionStopsOnlyItsJobs(t *testing.T) {
	runWithFakeClock(t, func(t *testing.T, table *Table, start func(Spec, Work) *Job) {
		over := session.Key{ID: "over"}
		ended, other := start(Spec{ID: "ended", Session: over}, runUntilStopped), start(Spec{ID: "other"}, runUntilStopped)
		table.EndSession(over)
		assertStopped(t, ended, ErrSessionEnded)
		assertRunning(t, other)

		table.Close()
		assertStopped(t, other, ErrShutdown)
		if _, err := table.Start(t.Context(), Spec{}, returnImmediately); api.CodeOf(err) != api.Unavailable {
			t.Errorf("Start error on a closed table = %v, expected Unavailable", err)
		}
	})
}

func TestFinishedJobsExpireByCountSpaceAndAge(t *testing.T) {
	runWithFakeClock(t, func(t *testing.T, table *Table, start func(Spec, Work) *Job) {
		retained := func() int {
			synctest.Wait()
			return len(table.Select(func(*Job) bool { return true }))
		}
		runMany := func(prefix string, count int, work Work) {
			for i := range count {
				<-start(Spec{ID: prefix + strconv.Itoa(i)}, work).Done()
				time.Sleep(time.Second)
			}
		}
		runMany("small", maxRetainedJobs+9, returnImmediately)
		if retained() != maxRetainedJobs {
			t.Errorf("%d small jobs are retained, expected maxRetainedJobs", retained())
		}
		runMany("large", maxRetainedLogs+2, func(_ context.Context, job *Job) (proto.Message, error) {
			_, err := job.Output.Writer(Stdout).Write(make([]byte, 2<<20))
			return nil, err
		})
		if retained() != maxRetainedLogs {
			t.Errorf("%d large jobs are retained, expected maxRetainedLogs", retained())
		}
		time.Sleep(retentionPeriod)
		if retained() != 0 {
			t.Errorf("%d jobs are retained after retentionPeriod, expected 0", retained())
		}
	})
}
