package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"belay/internal/belaytest"
)

// benchTransfer compares a 1 GiB download with curl from Go's file server, and an upload with cp and sync.
func benchTransfer(b *B) {
	env := belaytest.New(b)
	env.RunShell("head -c 1G /dev/urandom >../source; cp ../source file; sync")
	server, fileServer := env.Server(), httptest.NewServer(http.FileServer(http.Dir(env.Workspace)))
	b.Cleanup(fileServer.Close)
	shell := func(format string, args ...any) func() {
		return func() { env.RunShell(fmt.Sprintf(format, args...)) }
	}
	curl := fmt.Sprintf("curl -fsS --noproxy '*' -o /dev/null -H 'authorization: Bearer %s' -H 'belay-workspace: %s'", server.Token, url.PathEscape(env.Workspace))
	env.RunCLI("index")
	before := b.readMemoryMB(server.Command.Process.Pid, "VmHWM")

	times := measureMedians(3, shell("%s %s/file", curl, fileServer.URL), shell("%s 'http://%s/files?path=file'", curl, server.Address), shell("%s download file - >/dev/null", env.Binary))
	reportOverhead("a 1 GiB download with curl", times[1], "Go's file server", times[0], 1.5)
	reportOverhead("the same with belay download", times[2], "Go's file server", times[0], 1.5)

	removeCopies := shell("cmp ../source by-curl; cmp ../source by-cli; rm ../copy by-curl by-cli; sync -f .")
	times = measureMedians(3, shell("cp ../source ../copy; sync ../copy"),
		shell("%s -T ../source 'http://%s/files?path=by-curl'", curl, server.Address), shell("%s upload ../source by-cli", env.Binary), removeCopies)
	reportOverhead("a 1 GiB upload with curl", times[1], "cp and sync", times[0], 2)
	reportOverhead("the same with belay upload", times[2], "cp and sync", times[0], 2)

	growth := b.readMemoryMB(server.Command.Process.Pid, "VmHWM") - before
	reportResult("the daemon's peak memory", fmt.Sprintf("up by %.1f MB", growth), "flat, under 32 MB", growth < 32)
}
