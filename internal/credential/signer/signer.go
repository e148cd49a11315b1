// Package signer signs a sandboxed command's Git commits and tags with the owner's key, which the command cannot read.
// Git in the sandbox runs a script in place of gpg or ssh-keygen, and the script calls a [Signer] through the proxy.
//
// Invariant: only a commit or a tag is signed, and only with the program and key in the owner's own Git settings.
package signer

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"belay/internal/disk"
	gitconfig "belay/internal/git/config"
	"belay/internal/hosttool"
)

const (
	maxPayloadBytes = 1 << 20
	// signTimeout lets the owner enter a passphrase or touch a security key.
	signTimeout = 2 * time.Minute
)

//go:embed sign.bash
var signerScript []byte

// IsConfigured reports whether the owner's Git settings may configure signing.
func IsConfigured(settings []gitconfig.Setting) bool {
	return slices.ContainsFunc(settings, func(s gitconfig.Setting) bool {
		return s.Is("user", "signingkey") || s.Key == "gpgsign" && s.Bool() || s.Section == "gpg" || s.Section == "includeif"
	})
}

// Install stores the scripts in dir. It returns the Git settings and the variables that make a command's Git call the
// Signer behind proxyURL.
func Install(dir string, proxyURL *url.URL) (gitSettings, vars map[string]string, err error) {
	gitSettings = map[string]string{"gpg.program": filepath.Join(dir, "gpg"), "gpg.ssh.program": filepath.Join(dir, "ssh-keygen")}
	if err := disk.MkdirAllUnsynced(dir, 0o700); err != nil {
		return nil, nil, err
	}
	for _, path := range gitSettings {
		if err := disk.ReplaceUnsynced(path, signerScript, 0o700); err != nil {
			return nil, nil, err
		}
	}
	login := base64.StdEncoding.EncodeToString([]byte(proxyURL.User.String()))
	return gitSettings, map[string]string{"BELAY_SIGNER": proxyURL.Port() + " " + login}, nil
}

// A Recorder records what a Signer does for one command.
type Recorder interface {
	// RecordSignature audits the signing of payload, which is of the given object type. An error prevents it.
	RecordSignature(objectType string, payload []byte) error
	// ReportSigningFailure reports to the command's caller why an object was not signed.
	ReportSigningFailure(reason string)
}

// A Signer serves the script's requests for one command.
type Signer struct {
	Host *hosttool.Runner
	// WorkingDir selects the conditional includes of the owner's Git settings.
	WorkingDir string
	// PrivateDir is a directory that commands can neither read nor write.
	PrivateDir string
	Recorder   Recorder
}

// ServeHTTP signs the request's body, whose first line is the key that Git selected.
func (s *Signer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	program, found := strings.CutPrefix(r.URL.Path, "/sign/")
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPayloadBytes))
	if !found || err != nil {
		http.Error(w, "belay: expected a Git object of at most 1 MiB at /sign/PROGRAM", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), signTimeout)
	defer cancel()
	key, payload, _ := bytes.Cut(body, []byte("\n"))
	signature, err := s.signObject(ctx, program, string(key), payload)
	if err != nil {
		s.Recorder.ReportSigningFailure(err.Error())
		http.Error(w, "belay: "+err.Error(), http.StatusForbidden)
		return
	}
	_, _ = w.Write(signature) // the script reports a broken connection
}

// objectPattern matches the headers of a commit or a tag. See gitformat-signature(5).
var objectPattern = sync.OnceValue(func() *regexp.Regexp {
	const id, identity = `[0-9a-f]{40}(?:[0-9a-f]{24})?\n`, `[^<>\n]*<[^<>\n]*> -?\d+ [+-]\d{4}\n`
	return regexp.MustCompile(`^(?:tree ` + id + `(?:parent ` + id + `)*author ` + identity + `committer ` + identity + `(?:[^\n]+\n)*` +
		`|object ` + id + `type (?:commit|tag|tree|blob)\ntag [^\n]+\ntagger ` + identity + `)\n`)
})

// getObjectType returns "commit", "tag", or "" if payload is neither.
func getObjectType(payload []byte) string {
	switch {
	case !objectPattern().Match(payload) || bytes.IndexByte(payload, 0) >= 0:
		return ""
	case bytes.HasPrefix(payload, []byte("tree ")):
		return "commit"
	}
	return "tag"
}

func (s *Signer) signObject(ctx context.Context, program, requestedKey string, payload []byte) ([]byte, error) {
	objectType := getObjectType(payload)
	if objectType == "" {
		return nil, errors.New("only Git commits and tags are signed from the sandbox")
	}
	settings, err := s.Host.QueryGitSettings(ctx, s.WorkingDir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the owner's Git settings: %w", err)
	}
	sign, expected := s.signWithGPG, "gpg"
	if settings["gpg.format"] == "ssh" {
		sign, expected = s.signWithSSH, "ssh-keygen"
	}
	key := s.selectKey(settings, requestedKey)
	if key == "" || program != expected {
		return nil, errors.New("only the key in the owner's global user.signingKey and gpg.format signs from the sandbox")
	}
	if s.Recorder.RecordSignature(objectType, payload) != nil {
		return nil, errors.New("the " + objectType + " was not signed, because the audit cannot record it")
	}
	return sign(ctx, settings, key, payload)
}

// selectKey returns the owner's signing key, or "" if it is not the one that Git requested. See git-config(1).
func (s *Signer) selectKey(settings map[string]string, requested string) string {
	key := settings["user.signingkey"]
	switch {
	case settings["gpg.format"] == "ssh" && getLiteralKey(key) != "":
		return key // Git requests it by the name of a temporary file
	case settings["gpg.format"] == "ssh":
		if path := s.Host.ExpandHome(key); path == s.Host.ExpandHome(requested) && filepath.IsAbs(path) {
			return path
		}
	case key == requested:
		return key
	case key == "": // Git requests the committer's identity
		if email := "<" + cmp.Or(s.Host.Getenv("GIT_COMMITTER_EMAIL"), settings["user.email"]) + ">"; strings.HasSuffix(requested, email) {
			return email
		}
	}
	return ""
}

// getLiteralKey returns the public key that the setting user.signingKey contains, or "" if it is a path.
func getLiteralKey(setting string) string {
	if key, found := strings.CutPrefix(setting, "key::"); found || strings.HasPrefix(setting, "ssh-") {
		return key
	}
	return ""
}

func (s *Signer) signWithGPG(ctx context.Context, settings map[string]string, key string, payload []byte) ([]byte, error) {
	program := cmp.Or(settings["gpg.openpgp.program"], settings["gpg.program"], "gpg")
	return s.runProgram(ctx, program, payload, "--status-fd=2", "-bsau", key)
}

// signWithSSH passes files as Git does, because the replacements for ssh-keygen support nothing else.
func (s *Signer) signWithSSH(ctx context.Context, settings map[string]string, key string, payload []byte) ([]byte, error) {
	dir, err := os.MkdirTemp(s.PrivateDir, "signing-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if literal := getLiteralKey(key); literal != "" {
		key = filepath.Join(dir, "key.pub")
		err = os.WriteFile(key, []byte(literal), 0o600)
	}
	payloadPath := filepath.Join(dir, "payload")
	if err := errors.Join(err, os.WriteFile(payloadPath, payload, 0o600)); err != nil {
		return nil, err
	}
	if _, err := s.runProgram(ctx, cmp.Or(settings["gpg.ssh.program"], "ssh-keygen"), nil, "-Y", "sign", "-n", "git", "-f", key, payloadPath); err != nil {
		return nil, err
	}
	return os.ReadFile(payloadPath + ".sig")
}

func (s *Signer) runProgram(ctx context.Context, program string, input []byte, arguments ...string) ([]byte, error) {
	cmd, err := s.Host.NewCommand(ctx, []string{s.Host.ExpandHome(program)}, arguments...)
	if err != nil {
		return nil, err
	}
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		lines := strings.Split(strings.TrimSpace(string(exit.Stderr)), "\n")
		return nil, fmt.Errorf("%s failed on the host: %q", program, lines[len(lines)-1])
	}
	return output, err
}
