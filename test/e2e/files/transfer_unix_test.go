//go:build unix

package files_test

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// abcBLAKE3 is the BLAKE3 hash of "abc".
const abcBLAKE3 = "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85"

func TestUploadAndDownloadAreExactAndUndoable(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	// The large file exceeds the limits of one request and of an edit.
	f.RunShell("cd ..; : >empty; printf '\\0\\377\\r\\n' >small; chmod +x small; head -c 70000001 /dev/urandom >large")
	previous := ""
	for _, name := range []string{"small", "large", "empty"} {
		belaytest.AssertExit(t, f.RunCLI("upload", "../"+name, "new/f"), 0)
		belaytest.AssertExit(t, f.RunCLI("download", "new/f", "../copy"), 0)
		f.RunShell("cmp ../copy ../" + name + "; cmp new/f ../" + name + "; test -x new/f -a -x ../copy")
		if previous != "" {
			belaytest.AssertExit(t, f.RunCLI("undo"), 0)
			f.RunShell("cmp new/f ../" + previous)
			belaytest.AssertExit(t, f.RunCLI("redo"), 0)
			f.RunShell("cmp new/f ../" + name)
		}
		previous = name
	}
	belaytest.AssertExit(t, f.RunCLI("download", "new/f", "missing/f"), 1, "the local file missing/f")
	f.WriteFile(".env", "KEY=secret\n")
	belaytest.AssertExit(t, f.RunCLI("download", ".env", "../copy"), 1)
	belaytest.AssertExit(t, f.RunCLI("upload", "../small", "../outside"), 1)
	belaytest.AssertExit(t, f.RunCLI("upload", "../small", "new/f", "--expected-revision", "absent"), 1)
	f.RunShell("test ! -s ../copy -a ! -s new/f -a ! -e ../outside")
}

func TestInterruptedUploadLeavesTheOldFileAndCanBeRetried(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "old")
	before, daemon := f.Digest("."), f.Client("upload")
	content := bytes.Repeat([]byte("x"), 3*api.TransferChunkBytes)
	request := &api.UploadFileRequest{Path: "f", Size: int64(len(content)), CallId: "upload"}
	if _, err := daemon.Upload(t.Context(), request, bytes.NewReader(content[1:])); api.CodeOf(err) != api.InvalidArgument {
		t.Fatalf("Upload error for a short reader = %v, expected InvalidArgument", err)
	}
	for _, size := range []int64{1, 3} {
		stream, err := daemon.UploadFile(t.Context())
		f.Must(err)
		f.Must(stream.Send(&api.UploadFileRequest{Path: "f", Size: size, Data: []byte("ab")}))
		if _, err := stream.CloseAndReceive(); api.CodeOf(err) != api.InvalidArgument {
			t.Errorf("upload of 2 bytes with size %d: error = %v, expected InvalidArgument", size, err)
		}
	}
	f.AssertDigest(".", before)
	for _, replayed := range []bool{false, true} {
		if response, err := daemon.Upload(t.Context(), request, bytes.NewReader(content)); err != nil || response.GetReplayed() != replayed {
			t.Fatalf("Upload = %v, %v; expected Replayed to be %v", response, err, replayed)
		}
	}
	f.AssertFileContent("f", string(content))
}

func TestResentUploadMustHaveTheSameData(t *testing.T) {
	f := belaytest.NewFixture(t)
	daemon, request := f.Client("upload"), &api.UploadFileRequest{Path: "f", Size: 3, CallId: "upload"}
	response, err := daemon.Upload(t.Context(), request, strings.NewReader("abc"))
	if err != nil || response.GetDataBlake3() != abcBLAKE3 {
		t.Fatalf("Upload = %v, %v; expected the hash %s", response, err, abcBLAKE3)
	}
	if response, err := daemon.Upload(t.Context(), request, strings.NewReader("abd")); api.CodeOf(err) != api.CallIDReused {
		t.Errorf("Upload of other data with the same id = %v, %v; expected CallIDReused", response, err)
	}
	f.AssertFileContent("f", "abc")
}

func TestAuditHasTheHashOfADownload(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "abc")
	belaytest.AssertExit(t, f.RunCLI("download", "f", "-"), 0)
	if records := f.RunCLI("audit", "query", "--json", "--path", "f").Stdout; !strings.Contains(records, abcBLAKE3) {
		t.Errorf("the audit lacks the hash %s:\n%s", abcBLAKE3, records)
	}
}

// A large upload becomes the file without being copied.
func TestLargeUploadToANewDirectoryCanBeUndone(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	f.RunShell("echo start >../source; truncate -s 65M ../source")
	before := f.Digest(".")
	belaytest.AssertExit(t, f.RunCLI("upload", "../source", "a/b/f"), 0)
	const checkFile = `cmp a/b/f ../source; test "$(ls -A a/b)" = f; test "$(ls -l a/b/f | cut -c1-10)" = "$(ls -l ../source | cut -c1-10)"`
	f.RunShell(checkFile)
	belaytest.AssertExit(t, f.RunCLI("undo"), 0)
	f.AssertDigest(".", before)
	belaytest.AssertExit(t, f.RunCLI("redo"), 0)
	f.RunShell(checkFile)
}

func TestFilesAreTransferredOverPlainHTTP(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.Server()
	send := func(method, query, token, body string, status int, expected string) {
		t.Helper()
		request, err := http.NewRequest(method, "http://"+server.Address+"/files?"+query, strings.NewReader(body))
		env.Must(err)
		request.Header.Set(api.HeaderAuthorization, "Bearer "+token)
		request.Header.Set(api.HeaderWorkspace, url.PathEscape(env.Workspace))
		response, err := http.DefaultClient.Do(request)
		env.Must(err)
		defer response.Body.Close()
		actual, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != status || !strings.Contains(string(actual), expected) {
			t.Errorf("%s %s returned %d %.300q, %v; expected %d %q", method, query, response.StatusCode, actual, err, status, expected)
		}
	}
	content := strings.Repeat("\x00\xff", api.TransferChunkBytes) + "end"
	send("PUT", "path=a+b", server.Token, content, 200, `"path":"a b","change":"created"`)
	send("GET", "path=a+b", server.Token, "", 200, content)
	send("GET", "path=missing", server.Token, "", 404, "NOT_FOUND")
	send("GET", "path=a+b", "wrong", "", 401, "UNAUTHENTICATED")
	send("PUT", "path=c", "wrong", "x", 401, "UNAUTHENTICATED")
	send("PUT", "path=c&dry_run=true", server.Token, "x", 400, "dry_run")
	if _, err := os.Stat(env.Path("c")); err == nil {
		t.Error("a rejected upload created its file")
	}
	if audit := env.RunCLI("audit", "query", "--path", "a b").Stdout; !strings.Contains(audit, "UploadFile") || !strings.Contains(audit, "DownloadFile") {
		t.Errorf("the audit lacks the transfers:\n%s", audit)
	}
}
