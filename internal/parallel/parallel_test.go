package parallel

import (
	"errors"
	"sync/atomic"
	"testing"
)

func TestForVisitsEachIndexOnce(t *testing.T) {
	for _, count := range []int{0, 1, 7, 10_000} {
		for _, workers := range []int{0, 1, 8} {
			visits := make([]atomic.Int32, count)
			err := For(count, workers, func(i int) error {
				visits[i].Add(1)
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			for i := range visits {
				if actual := visits[i].Load(); actual != 1 {
					t.Fatalf("For(%d, %d) visited index %d %d times, expected once", count, workers, i, actual)
				}
			}
		}
	}
}

func TestEachWorkerStopsAtAnError(t *testing.T) {
	const workers = 4
	expected := errors.New("iteration failed")
	var callCount atomic.Int32
	err := ForWithState(1000, workers, func(called *bool, _ int) error {
		callCount.Add(1)
		if *called {
			return expected
		}
		*called = true
		return nil
	})
	if !errors.Is(err, expected) || callCount.Load() > 2*workers {
		t.Errorf("error = %v after %d calls, expected %v after at most %d", err, callCount.Load(), expected, 2*workers)
	}
}
