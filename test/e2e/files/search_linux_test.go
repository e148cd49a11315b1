package files_test

import (
	"testing"

	"belay/internal/belaytest"
)

func TestGrepReadsEncodingsAndLineEndings(t *testing.T) {
	env := belaytest.New(t)
	env.WriteFile("be", "\xfe\xff\x00k\x00=\x001\x00\r\x00\n")
	env.WriteFile("bom", "\xef\xbb\xbfk=1\n")
	env.WriteFile("caf\xe9", "k=1\r\nend\r\n")
	env.WriteFile("le", "\xff\xfek\x00=\x001\x00\r\x00\n\x00")
	env.RunShell("mkfifo feed && ln -s bom link")
	call := env.MCP("--structured").Call
	for range 2 { // by scanning, then through the index
		found := call("grep", Args{"pattern": "^k=1$"}).AssertField("data.matches.3.text", "k=1").
			AssertField("coverage.skipped.special", "1").AssertField("coverage.skipped.symlink", "1")
		assertPaths(t, found, `be bom "caf\xe9" le`)
		call("read", Args{"path": found.Get("data.matches.2.path")}).AssertField("data.total_lines", "2")
		call("grep", Args{"pattern": `1\nend`, "multiline": true}).AssertField("data.total_matches", "2").AssertField("data.matches.1.text", "end")
		env.RunCLI("index")
	}
	call("grep", Args{"pattern": "k", "path": "feed"}).AssertError("SPECIAL_FILE")
	assertPaths(t, call("grep", Args{"pattern": "k", "path": "link"}), "bom")
}
