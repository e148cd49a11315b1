package toolchain

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"belay/internal/disk"
)

// packageListName is the file in a mirrored virtualenv that lists the host's packages at the time of mirroring.
const packageListName = ".host-packages"

// listPoetryVirtualenvs returns the names of the virtualenvs in dir that belong to a project that the command may work in.
func listPoetryVirtualenvs(dir string, request MirrorRequest) (names []string) {
	entries, _ := os.ReadDir(dir) // the host may have none
	if len(entries) == 0 {
		return nil
	}
	var projects []string
	for project := request.WorkingDir; project != filepath.Dir(project); project = filepath.Dir(project) {
		projects = append(projects, project)
	}
	if ContainsAnyWord(request.Command, "poetry") {
		for word := range strings.FieldsSeq(request.Command) {
			projects = append(projects, filepath.Join(request.WorkingDir, strings.Trim(word, `"';()`)))
		}
	}
	// Poetry's EnvManager.generate_env_name puts this hash of the project's path before the Python version.
	hashes := map[string]bool{}
	for _, project := range projects {
		sum := sha256.Sum256([]byte(project))
		hashes[base64.URLEncoding.EncodeToString(sum[:6])] = true
	}
	for _, entry := range entries {
		const hashLength = 8
		if end := strings.LastIndex(entry.Name(), "-py"); entry.IsDir() && end > hashLength && hashes[entry.Name()[end-hashLength:end]] {
			names = append(names, entry.Name())
		}
	}
	return names
}

// mirrorVirtualenv makes target a writable virtualenv with a symlink to each file of the host's at source. It
// starts again, without what commands have installed, whenever the owner has changed the host's packages.
func mirrorVirtualenv(source, target string, request MirrorRequest) error {
	packages, _ := fs.Glob(os.DirFS(source), "lib/*/site-packages/*.dist-info") // the pattern is valid
	packageList := []byte(strings.Join(packages, "\n"))
	if mirrored, _, err := disk.ReadFile(filepath.Join(target, packageListName), maxCopyBytes); err == nil && bytes.Equal(mirrored, packageList) {
		return nil
	}
	if pathExists(target) {
		if err := disk.RemoveAll(target); err != nil {
			return err
		}
	}
	// Installers overwrite .pth files in place.
	if err := (Redirect{HostDir: source, linkFiles: []string{"*"}, copyNames: []string{"*.pth"}}).mirror(target, request); err != nil {
		return err
	}
	scripts, _ := os.ReadDir(filepath.Join(source, "bin"))
	for _, script := range scripts {
		path := filepath.Join(source, "bin", script.Name())
		content, info, err := disk.ReadFile(path, maxConfigBytes)
		if err != nil || !request.IsReadable(path) || bytes.IndexByte(content, 0) >= 0 {
			continue // a symlink or a compiled program has no path to replace
		}
		content = bytes.ReplaceAll(content, []byte(source), []byte(target))
		if err := disk.ReplaceUnsynced(filepath.Join(target, "bin", script.Name()), content, info.Mode().Perm()); err != nil {
			return err
		}
	}
	return disk.ReplaceUnsynced(filepath.Join(target, packageListName), packageList, 0o600)
}
