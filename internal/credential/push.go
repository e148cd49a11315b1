package credential

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxPushHeaderBytes limits the ref updates and options of a push, all of which the owner is shown.
const maxPushHeaderBytes = 256 << 10

// A Push is the request that git push sends to a remote repository.
type Push struct {
	Remote string
	// Updates describe the changes, such as "create refs/heads/main".
	Updates []string
	// Options are the values of --push-option.
	Options []string
}

// String returns the text that the owner approves. It omits object ids, so that an approval also applies to the retry
// of a command that commits and then pushes.
func (p Push) String() string {
	text := p.Remote + ": " + strings.Join(p.Updates, ", ")
	if len(p.Options) > 0 {
		text += fmt.Sprintf(", with the options %q", p.Options)
	}
	return text
}

// RunsPush reports whether processes, given by their arguments, include a git push that is not waiting for Git LFS.
// That program connects to further hosts, and would not trust their authorities.
func RunsPush(processes [][]string) bool {
	runs := func(program, argument string) bool {
		return slices.ContainsFunc(processes, func(argv []string) bool { return filepath.Base(argv[0]) == program && slices.Contains(argv, argument) })
	}
	return runs("git", "push") && !runs("git-lfs", "pre-push")
}

func isPush(request *http.Request) bool {
	const service = "git-receive-pack"
	return request.Method == http.MethodPost && strings.Contains(strings.ToLower(request.URL.Path+request.Header.Get("Content-Type")), service)
}

// authorizePush returns nil unless e is a push that the owner does not allow.
func (i *Injector) authorizePush(e *exchange) error {
	request := e.request
	if !isPush(request) || request.Body == nil {
		return nil
	}
	var consumed bytes.Buffer
	push, err := parsePush(io.TeeReader(io.LimitReader(request.Body, maxPushHeaderBytes), &consumed))
	if err == nil && request.Header.Get("Content-Encoding") != "" {
		err = errors.New("the request body is compressed")
	}
	if err != nil {
		err = fmt.Errorf("the push cannot be shown to the owner: %w", err)
		i.Guard.ReportFailure(e.to, err.Error(), RunOnHost)
		return err
	}
	request.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&consumed, request.Body), request.Body}
	if len(push.Updates) == 0 {
		// Git tests its login with an empty request before it sends a large pack. Forward nothing else with it.
		request.Body, request.ContentLength = io.NopCloser(&consumed), int64(consumed.Len())
		return nil
	}
	push.Remote = request.URL.Scheme + "://" + request.URL.Host + strings.TrimSuffix(request.URL.RequestURI(), "/git-receive-pack")
	return i.Guard.AuthorizePush(request.Context(), push)
}

// parsePush reads the part of a push that precedes the pack. See gitprotocol-pack(5), "Reference Update Request".
func parsePush(body io.Reader) (push Push, err error) {
	lines, err := readPacketLines(body)
	if err != nil {
		return push, err
	}
	hasOptions := false
	for _, line := range lines {
		command, capabilities, _ := strings.Cut(line, "\x00")
		hasOptions = hasOptions || slices.Contains(strings.Fields(capabilities), "push-options")
		switch fields := strings.Split(command, " "); {
		case len(fields) == 2 && fields[0] == "shallow":
		case len(fields) != 3 || strings.Trim(fields[0]+fields[1], "0123456789abcdef") != "":
			return push, errors.New("the push is signed or malformed")
		case strings.Trim(fields[1], "0") == "":
			push.Updates = append(push.Updates, "delete "+fields[2])
		case strings.Trim(fields[0], "0") == "":
			push.Updates = append(push.Updates, "create "+fields[2])
		default:
			push.Updates = append(push.Updates, "update "+fields[2])
		}
	}
	if hasOptions {
		push.Options, err = readPacketLines(body)
	}
	return push, err
}

// readPacketLines reads lines up to a flush packet. See gitprotocol-common(5), "pkt-line Format".
func readPacketLines(reader io.Reader) (lines []string, err error) {
	errMalformed := errors.New("the list of refs is malformed or too long")
	for {
		var prefix [4]byte
		if _, err := io.ReadFull(reader, prefix[:]); err != nil {
			return nil, errMalformed
		}
		length, err := strconv.ParseUint(string(prefix[:]), 16, 16)
		if err == nil && length == 0 {
			return lines, nil
		} else if err != nil || int(length) < len(prefix) {
			return nil, errMalformed
		}
		line := make([]byte, int(length)-len(prefix))
		if _, err := io.ReadFull(reader, line); err != nil {
			return nil, errMalformed
		}
		lines = append(lines, strings.TrimSuffix(string(line), "\n"))
	}
}
