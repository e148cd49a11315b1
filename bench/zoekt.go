package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// benchSearchZoekt compares grep on Linux's source with zoekt-webserver's JSON API. Both return a first page
// of 100 lines, but zoekt stops counting once it has enough to rank.
func benchSearchZoekt(b *B) {
	s := newLinuxSearchBench(b, "")
	address := s.startZoekt()
	s.env.RunCLI("index")
	queries := listLinuxQueries()
	times, totals := s.timeGreps(queries, 3)
	peerTimes := make([]time.Duration, len(queries))
	for i, q := range queries {
		var matchCount int
		peerTimes[i] = measureMedians(3, func() { matchCount = s.searchZoekt(address, q) })[0]
		if totals[i] > 0 && matchCount == 0 && peerTimes[i] < zoektTimeout {
			b.Errorf("zoekt found no match for %v, expected %d lines", q, totals[i])
		}
		fmt.Printf("%-46v %s for %d lines, zoekt %s for %d\n", q, formatMillis(times[i]), totals[i], formatMillis(peerTimes[i]), matchCount)
	}
	fmt.Printf("geometric mean of %d queries: %.1fx as fast as zoekt, which is stopped after %v\n", len(queries), computeMeanSpeedup(times, peerTimes), zoektTimeout)
}

const zoektTimeout = 2 * time.Second

// startZoekt serves a cached index of the workspace, and returns the server's address.
func (s *searchBench) startZoekt() string {
	indexDir := loadCachedDir(s.env, "linux-zoekt", func(dir string) {
		elapsed := measureDuration(func() { s.env.RunShell(fmt.Sprintf("zoekt-index -disable_ctags -index %q %q", dir, s.env.Workspace)) })
		fmt.Printf("zoekt built its index in %s\n", formatMillis(elapsed))
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.env.Must(err)
	address := listener.Addr().String()
	s.env.Must(listener.Close())
	server := s.env.Command("zoekt-webserver", "-rpc", "-index", indexDir, "-listen", address)
	s.env.Must(server.Start())
	s.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	s.env.WaitUntil("zoekt to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	s.waitUntilIdle(server.Process.Pid) // it loads its shards in the background
	return address
}

// searchZoekt returns the number of matches that zoekt counts for q.
func (s *searchBench) searchZoekt(address string, q query) int {
	pattern, isCaseSensitive := q.pattern, "yes"
	switch q.flags {
	case "-F":
		pattern = regexp.QuoteMeta(pattern)
	case "-w":
		pattern = `\b(?:` + pattern + `)\b`
	case "-i":
		isCaseSensitive = "no"
	}
	request, err := json.Marshal(map[string]any{
		"Q":    fmt.Sprintf(`case:%s content:"%s"`, isCaseSensitive, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(pattern)),
		"Opts": map[string]any{"MaxDocDisplayCount": 100, "MaxMatchDisplayCount": 100, "MaxWallTime": zoektTimeout},
	})
	s.env.Must(err)
	response, err := http.Post("http://"+address+"/api/search", "application/json", bytes.NewReader(request))
	s.env.Must(err)
	defer response.Body.Close()
	var reply struct {
		Result struct{ MatchCount int }
		Error  string
	}
	s.env.Must(json.NewDecoder(response.Body).Decode(&reply))
	if reply.Error != "" {
		s.Fatalf("zoekt failed for %v: %s", q, reply.Error)
	}
	return reply.Result.MatchCount
}
