package cli_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestOpenConsoleBlocksOnlyForWritesThatACommandMayNeed(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("mkdir ../output ~/.tool")
	console := openConsole(t, env).logIn()
	const emptyMessage = "\x00\x00\x00\x00\x02{}" // in the envelope of a Connect stream
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, console.origin+"/"+api.ExecutorName+"/WatchActivity", strings.NewReader(emptyMessage))
	env.Must(err)
	request.Header.Set("Content-Type", "application/connect+json")
	request.Header.Set("Authorization", "Bearer "+console.secret)
	stream, err := http.DefaultTransport.RoundTrip(request)
	env.Must(err)
	defer stream.Body.Close()

	var running sync.WaitGroup
	var result belaytest.Result
	running.Go(func() { result = env.RunCLI("run", "touch ~/.tool/history || true; echo done > ../output/file") })
	owner := env.Client("owner")
	var pending []*api.Approval
	env.WaitUntil("the command to wait for approval", func() bool {
		response, err := owner.ListApprovals(t.Context(), new(api.ListApprovalsRequest))
		pending = response.GetApprovals()
		return err == nil && len(pending) > 0 && pending[0].GetHeld()
	})
	if targets := pending[0].GetTargets(); len(targets) != 1 || targets[0].GetName() != env.Dir+"/output" {
		t.Errorf("the first request has the targets %v, expected only the output directory", targets)
	}
	_, err = owner.AnswerApproval(t.Context(), &api.AnswerApprovalRequest{Id: pending[0].GetId(), Answer: "approve"})
	env.Must(err)
	running.Wait()
	belaytest.AssertExit(t, result, 0)
}
