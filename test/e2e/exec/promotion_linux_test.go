//go:build full

package exec_test

import (
	"sync"
	"testing"
)

func TestMCPPromotesCommandToJobBeforeClientTimeout(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.getSession()
	var first sync.WaitGroup
	var id string
	first.Go(func() {
		id = s.runCommand("touch began; echo a; sleep 55; echo b; exit 3").AssertField("data.running", "true").AssertField("data.stdout", "a\n").Get("data.job_id")
	})
	s.WaitUntil("the command", func() bool { return s.call("read", Args{"path": "began"}).Status == "completed" })
	s.controlJob("list", "").AssertField("data.jobs.0.running", "true")
	first.Wait()
	s.controlJob("wait", id).AssertField("data.stdout", "b\n").AssertField("data.exit_code", "3")
}
