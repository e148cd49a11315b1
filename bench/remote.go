package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"belay/api"
	"belay/client"
	"belay/internal/auth"
	"belay/internal/belaytest"
)

// benchAudit compares the time that the daemon spends logging small reads, from its metrics, with
// the rest of their round trip through MCP.
func benchAudit(b *B) {
	const rounds, reads = 9, 2000
	env := belaytest.New(b)
	env.WriteFile("small", strings.Repeat(strings.Repeat("x", 63)+"\n", 64))
	server := env.Serve(env.Workspace)
	mcpServer := env.MCP()
	var audit, rest []time.Duration
	for range rounds {
		before := b.readMetric(server, "belay_audit_seconds_total")
		total := measureDuration(func() {
			for range reads {
				if mcpServer.CallTool("read", belaytest.Args{"path": "small"}).IsError {
					b.Fatalf("tool read failed for the path \"small\"")
				}
			}
		})
		recording := time.Duration((b.readMetric(server, "belay_audit_seconds_total") - before) * float64(time.Second))
		audit, rest = append(audit, recording/reads), append(rest, (total-recording)/reads)
	}
	if recorded := b.readMetric(server, "belay_audit_sequence"); recorded < rounds*reads {
		b.Fatalf("belay_audit_sequence = %v, expected at least one record per read", recorded)
	}
	added := 100 * float64(computeMedian(audit)) / float64(computeMedian(rest))
	reportResult("the audit of a 4 KB read through MCP", fmt.Sprintf("%s on top of %s: %.1f%%", formatMillis(computeMedian(audit)), formatMillis(computeMedian(rest)), added), "under 10%", added < 10)
}

// readMetric returns the value of the unlabeled metric name.
func (b *B) readMetric(server *belaytest.Server, name string) float64 {
	request, _ := http.NewRequest(http.MethodGet, "http://"+server.Address+"/metrics", nil)
	request.Header.Set(api.HeaderAuthorization, "Bearer "+server.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.Fatalf("HTTP request for metrics failed: %v", err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		b.Fatalf("metric %s is missing or not a number in %s", name, page)
	}
	return value
}

// benchManyClients runs 200 paired clients, each with a separate TLS connection, that read and edit
// continuously for a minute.
func benchManyClients(b *B) {
	const clients, workspaces, seconds = 200, 20, 60
	env := belaytest.New(b)
	var entries []string
	for i := range clients {
		env.WriteFile(fmt.Sprintf("w%d/c%d", i%workspaces, i), "n=0\n"+strings.Repeat("filler\n", 580))
		entries = append(entries, env.PolicyEntry(fmt.Sprint("c", i), belaytest.Grants{fmt.Sprint("w", i%workspaces): belaytest.AllPermissions}))
	}
	env.WritePolicy(entries...)
	server := env.Serve("--tls-self-signed", env.Workspace)

	var calls, failures atomic.Int64
	var stop atomic.Bool
	var workers sync.WaitGroup
	for i := range clients {
		id := fmt.Sprint("c", i)
		c, err := client.New(client.Options{
			Server: "https://" + server.Address, Token: belaytest.Token(id), CACert: auth.CertificateFile(env.State),
			Workspace:    env.Path(fmt.Sprint("w", i%workspaces)),
			RetryTimeout: time.Nanosecond, // a retry would hide an error
		})
		env.Must(err)
		b.Cleanup(c.Close)
		workers.Go(func() {
			for n := 0; !stop.Load(); n++ {
				if err := runClientStep(c, id, n); err != nil && failures.Add(1) == 1 {
					b.Errorf("client %s: call %d failed: %v", id, n, err)
				}
				calls.Add(1)
			}
		})
	}
	var memory []float64
	for range seconds {
		time.Sleep(time.Second)
		memory = append(memory, b.readMemoryMB(server.Command.Process.Pid, "RssAnon"))
	}
	stop.Store(true)
	workers.Wait()
	if verified := env.RunCLI("audit", "verify"); verified.ExitCode != 0 {
		b.Errorf("belay audit verify = %+v, expected exit code 0", verified)
	}

	reportResult("200 clients for a minute, one call in ten an edit", fmt.Sprintf("%d calls a second, %d errors", calls.Load()/seconds, failures.Load()), "no error", failures.Load() == 0)
	medianOf := func(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
	early, late := medianOf(memory[seconds/4:seconds/2]), medianOf(memory[3*seconds/4:])
	reportResult("the daemon's memory meanwhile", fmt.Sprintf("%.0f MB in the second quarter, %.0f MB in the last", early, late), "flat, within 10%", late <= 1.1*early)
}

// runClientStep makes a client's nth call on file: an edit for every tenth n, otherwise a read.
func runClientStep(c *client.Client, file string, n int) error {
	ctx, line := context.Background(), fmt.Sprintf("n=%d\n", n/10)
	if n%10 == 9 {
		_, err := c.EditFile(ctx, &api.EditFileRequest{Path: file, OldString: &line, NewString: new(fmt.Sprintf("n=%d\n", n/10+1))})
		return err
	}
	response, err := c.ReadFile(ctx, &api.ReadFileRequest{Path: file})
	if err == nil && !strings.HasPrefix(response.GetText(), line) {
		return fmt.Errorf("read %.20q, expected %q", response.GetText(), line)
	}
	return err
}
