package auth

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"

	"belay/internal/reload"
)

const maxFileBytes = 4 << 20

// newReloadingFile returns a file whose content is compared on every Load. It
// does not set TrustStat, because a missed edit could leave a permission in effect.
func newReloadingFile[T any](path string, parse func(path string, data []byte) (T, error)) *reload.File[T] {
	return &reload.File[T]{
		Paths:   []string{path},
		Read:    readTrustedFile,
		Parse:   func(contents [][]byte) (T, error) { return parse(path, contents[0]) },
		OnError: func(err error) { slog.Error("all paired clients are denied", "error", err) },
	}
}

// readTrustedFile rejects a file that is world-writable, too large or not
// regular. It follows symlinks, because a Kubernetes ConfigMap consists of them.
func readTrustedFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Mode()&0o002 != 0 && runtime.GOOS != "windows":
		return nil, fmt.Errorf("%s is world-writable; run chmod o-w on it", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileBytes>>20)
	}
	return data, err
}
