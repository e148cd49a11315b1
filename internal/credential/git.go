package credential

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	gitconfig "belay/internal/git/config"
	"belay/internal/sandbox/proxy"
)

const (
	lfsBatchSuffix = "/info/lfs/objects/batch"
	// maxLFSBatchBytes limits the body of a request to Git LFS's batch API, which lists about 100 objects.
	maxLFSBatchBytes = 1 << 20
)

// canInterceptGit is false if the owner has TLS settings that the proxy cannot apply to its own connection.
func (i *Injector) canInterceptGit() bool {
	return i.Host.Getenv("GIT_SSL_NO_VERIFY") == "" && !slices.ContainsFunc(i.GitSettings, func(s gitconfig.Setting) bool {
		return s.Section == "http" && (s.Key == "sslcert" || s.Key == "pinnedpubkey" || s.Key == "sslverify" && !s.Bool())
	})
}

// mayHaveGitHelper reports whether Git on the host could have logins that the proxy can use.
func (i *Injector) mayHaveGitHelper() bool {
	// Apple's Git sets a helper in a file of its installation.
	return i.canInterceptGit() && (runtime.GOOS == "darwin" || i.hasGitSetting("credential", "helper"))
}

// interceptsGitTunnel reports whether Git's tunnel to the destination to is terminated, which a login and the approval
// of a push need.
func (i *Injector) interceptsGitTunnel(ctx context.Context, to proxy.Destination) (bool, error) {
	switch {
	case !i.Guard.IsPushing():
		return i.mayHaveGitHelper() && i.hasGitLogin(ctx, to), nil
	case i.canInterceptGit():
		return true, nil
	}
	const reason = "the push cannot be shown to the owner, because the proxy cannot apply their http.sslCert, http.pinnedPubkey or http.sslVerify"
	i.Guard.ReportFailure(to, reason, RunOnHost)
	return false, proxy.Deny(errors.New(reason))
}

func (i *Injector) hasGitSetting(section, key string) bool {
	return slices.ContainsFunc(i.GitSettings, func(s gitconfig.Setting) bool { return s.Section == section && s.Key == key && s.Value != "" })
}

// hasGitLogin reports whether the owner's credential helper may have a login for a repository at to.
func (i *Injector) hasGitLogin(ctx context.Context, to proxy.Destination) bool {
	// A login that depends on the repository's path cannot be looked up before the request.
	return i.hasGitSetting("credential", "usehttppath") || slices.ContainsFunc(i.GitSettings, func(s gitconfig.Setting) bool {
		parsed, err := url.Parse(s.Subsection)
		return s.Section == "credential" && err == nil && parsed.Hostname() == to.Host && len(parsed.Path) > 1
	}) || i.loadGitLogin(ctx, "https://"+strings.TrimSuffix(to.String(), ":443")) != nil
}

// loadGitLogin returns the login that the owner's credential helper has for address, or nil. See git-credential(1).
func (i *Injector) loadGitLogin(ctx context.Context, address string) *authorization {
	login, _ := i.gitLogins.load(ctx, address, func(ctx context.Context) (*authorization, error) {
		cmd, err := i.Host.NewGitCommand(ctx, "credential", "fill")
		if err != nil {
			return nil, err
		}
		cmd.Stdin = strings.NewReader("url=" + address + "\n\n")
		output, err := cmd.Output()
		// Git fails without output if no helper has a login. Any other failure is not cached.
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited && len(output) == 0 {
			slog.Warn("cannot run Git's credential helper", "error", err)
			return nil, err
		}
		fields := map[string]string{}
		for line := range strings.Lines(string(output)) {
			key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			fields[key] = value
		}
		if fields["username"]+fields["password"] == "" {
			return nil, ctx.Err()
		}
		login := newBasicAuthorization(fields["username"], fields["password"])
		i.store.AddSecrets(login.secrets...)
		return login, nil
	})
	return login
}

// parseGitRequest returns the repository's URL if request is part of a fetch or a push. See gitprotocol-http(5).
func parseGitRequest(request *http.Request) (repository string, ok bool) {
	address := request.URL
	suffixes := []string{"/git-upload-pack", "/git-receive-pack", lfsBatchSuffix}
	if request.Method == http.MethodGet && (address.RawQuery == "service=git-upload-pack" || address.RawQuery == "service=git-receive-pack") {
		suffixes = []string{"/info/refs"}
	} else if request.Method != http.MethodPost || address.RawQuery != "" {
		return "", false
	}
	for _, suffix := range suffixes {
		if path, found := strings.CutSuffix(address.EscapedPath(), suffix); found {
			return address.Scheme + "://" + address.Host + path, true
		}
	}
	return "", false
}

// sendGitRequest sends e, with the helper's login if repository requires one.
func (i *Injector) sendGitRequest(e *exchange, repository string) (*http.Response, error) {
	if !i.mayHaveGitHelper() {
		return i.send(e)
	}
	if e.request.Method == http.MethodGet {
		return i.discoverRefs(e, repository)
	}
	// A POST has effects, so it is authenticated only for a path that is known to be a repository, or if it changes nothing.
	login, isRepository := i.gitRepositories.Load(repository)
	switch {
	case strings.HasSuffix(e.request.URL.Path, lfsBatchSuffix):
		return i.sendLFSRequest(e, repository)
	case isRepository && login.(*authorization) != nil:
		e.authenticate("git", login.(*authorization))
	case isRepository && isPush(e.request) && e.request.Header.Get("Authorization") == "":
		// Some servers advertise refs to anyone, and require a login only for the push itself.
		if login := i.loadGitLogin(e.request.Context(), repository); login != nil {
			e.authenticate("git", login)
		}
	}
	return i.send(e)
}

// discoverRefs sends the first request of a fetch or a push. Like Git, it uses a login only after a challenge, so an
// expired one does not affect a public repository.
func (i *Injector) discoverRefs(e *exchange, repository string) (*http.Response, error) {
	response, err := i.send(e)
	var login *authorization
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		login = i.loadGitLogin(e.request.Context(), repository)
	}
	if login != nil {
		_ = response.Body.Close()
		e.request = e.request.Clone(e.request.Context())
		e.request.Body = nil
		e.authenticate("git", login)
		response, err = i.send(e)
	}
	if err == nil && response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-git-") {
		i.gitRepositories.Store(repository, login)
	}
	return response, err
}

// sendLFSRequest sends a request to Git LFS's batch API, with the helper's login if it is for a download.
func (i *Injector) sendLFSRequest(e *exchange, repository string) (*http.Response, error) {
	if e.request.Body == nil {
		return i.send(e)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, e.request.Body, maxLFSBatchBytes))
	if err != nil {
		return nil, err
	}
	var batch map[string]json.RawMessage
	isDownload := json.Unmarshal(body, &batch) == nil && string(batch["operation"]) == `"download"`
	if isDownload {
		// The server must not find another operation in a duplicate key, or in one that differs in case.
		body, _ = json.Marshal(map[string]json.RawMessage{ // the values were decoded
			"operation": batch["operation"], "objects": batch["objects"], "ref": batch["ref"],
		})
		if login := i.loadGitLogin(e.request.Context(), repository); login != nil {
			e.authenticate("git", login)
		}
	}
	e.request.Body, e.request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	response, err := i.send(e)
	if err == nil && !isDownload && response.StatusCode == http.StatusUnauthorized {
		i.Guard.ReportFailure(e.to, "the owner's Git login is not used to upload Git LFS objects", RunOnHost)
	}
	return response, err
}
