package authority

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"belay/internal/disk"
)

// maxBundleBytes limits the size of a file of certificates.
const maxBundleBytes = 8 << 20

// FindSystemBundle returns the path of the system's root certificates, or "".
func FindSystemBundle() string {
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Arch, Alpine
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora, RHEL
		"/etc/ssl/ca-bundle.pem",             // openSUSE
		"/etc/ssl/cert.pem",                  // macOS
	} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// ReadCertificates returns the certificates in the PEM files at paths, as PEM and without duplicates. It omits
// everything else, such as a private key, and skips unreadable files.
func ReadCertificates(paths []string) (bundle []byte) {
	seen := map[string]bool{}
	for _, path := range paths {
		resolved, _ := filepath.EvalSymlinks(path)
		data, _, _ := disk.ReadFile(resolved, maxBundleBytes)
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				bundle = append(bundle, encodePEM(block.Bytes)...)
			}
		}
	}
	return bundle
}

// EnsureBundle returns the path of a PEM file that contains authorities and the certificates in the files at
// sources. The path is prefix and a hash of those inputs, so later commands reuse the file.
func EnsureBundle(prefix string, sources []string, authorities []*Authority) (string, error) {
	var added []byte
	for _, a := range authorities {
		added = append(added, encodePEM(a.certificate.Raw)...)
	}
	key := bytes.Clone(added)
	for _, source := range sources {
		if info, err := os.Stat(source); err == nil {
			key = fmt.Appendln(key, source, info.Size(), info.ModTime().UnixNano())
		}
	}
	digest := sha256.Sum256(key)
	path := fmt.Sprintf("%s-%x.pem", prefix, digest[:8])
	appendMu.Lock()
	defer appendMu.Unlock()
	if info, err := disk.Lstat(path); err == nil && info.Mode().IsRegular() {
		return path, nil
	}
	if err := disk.MkdirAllUnsynced(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, disk.ReplaceUnsynced(path, append(ReadCertificates(sources), added...), 0o600)
}

// appendMu serializes the changes to bundle files.
var appendMu sync.Mutex

// AddToBundle adds a's certificate to the file that EnsureBundle returned.
func (a *Authority) AddToBundle(path string) error {
	appendMu.Lock()
	defer appendMu.Unlock()
	bundle, _, err := disk.ReadFile(path, maxBundleBytes)
	certificate := encodePEM(a.certificate.Raw)
	if err != nil || bytes.Contains(bundle, certificate) {
		return err
	}
	return disk.ReplaceUnsynced(path, append(bundle, certificate...), 0o600)
}
