package resource

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestLimitedAncestorCgroupsAreFoundInBothVersions(t *testing.T) {
	mountPoint := t.TempDir()
	for dir, limit := range map[string]string{"user": "100", "user/app": "max", "user/app/a:b": "50", "pids": "70", "memory/user": "1"} {
		if err := os.MkdirAll(filepath.Join(mountPoint, dir), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(mountPoint, dir, "pids.max"), []byte(limit+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	actual := findLimitedCgroups("4:memory:/user\n3:pids:/docker/hidden\nmalformed\n0::/user/app/a:b\n", mountPoint)
	if expected := []string{mountPoint + "/pids", mountPoint + "/user/app/a:b", mountPoint + "/user"}; !slices.Equal(actual, expected) {
		t.Errorf("findLimitedCgroups = %q, expected %q", actual, expected)
	}
}

func TestMeasureCountsThreadsAndTouchedMemory(t *testing.T) {
	const size = 32 << 20
	touched := slices.Repeat([]byte{1}, size)
	limits := Limits{MemoryBytes: size / 2}
	usage := limits.Measure([]int{os.Getpid()})
	runtime.KeepAlive(touched)
	if usage.Tasks < 2 || usage.MemoryBytes < size {
		t.Errorf("Measure = %+v, expected at least 2 tasks and %d bytes", usage, size)
	}
	if err := limits.Check(usage); err == nil || !strings.Contains(err.Error(), "limits.memory_mb is 16") {
		t.Errorf("Check = %v, expected an error that names the setting", err)
	}
}
