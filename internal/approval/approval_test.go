package approval

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/session"
)

func newTestSessionKey() session.Key { return session.Key{Client: "owner", Workspace: "w", ID: "s"} }

func newTestStore(t *testing.T) *Store {
	t.Helper()
	stateDir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return NewStore(stateDir)
}

func requestWrite(s *Store, name string) string {
	return s.RequestApproval(Request{Session: newTestSessionKey(), Targets: []policy.Target{{Kind: policy.WritePath, Name: name}}}, time.Minute)
}

func approveWrite(t *testing.T, s *Store, name string, scope Scope) {
	t.Helper()
	if _, err := s.ResolveRequest(requestWrite(s, name), true, scope); err != nil {
		t.Fatal(err)
	}
}

func joinGrantNames(t *testing.T, s *Store, call Call) (joined string) {
	t.Helper()
	grants, err := s.FindGrants(call)
	if err != nil {
		t.Fatal(err)
	}
	for _, grant := range grants {
		joined = grant.Name + joined
	}
	return joined
}

func TestGrantAppliesOnlyInItsScope(t *testing.T) {
	s := newTestStore(t)
	approveWrite(t, s, "o", Once)
	approveWrite(t, s, "s", Session)
	approveWrite(t, s, "w\xff", Workspace)
	s = NewStore(filepath.Dir(s.path))
	for call, expected := range map[Call]string{
		{Session: newTestSessionKey()}:                                       "osw\xff",
		{Session: newTestSessionKey(), CommandDigest: "c"}:                   "sw\xff",
		{Session: session.Key{Client: "owner", Workspace: "w", ID: "other"}}: "w\xff",
		{Session: session.Key{Client: "owner", Workspace: "other", ID: "s"}}: "",
		{Session: session.Key{Client: "other", Workspace: "w", ID: "s"}}:     "",
	} {
		if actual := joinGrantNames(t, s, call); actual != expected {
			t.Errorf("%v: grants = %q, expected %q", call, actual, expected)
		}
	}
	if err := s.DeleteSession(newTestSessionKey()); err != nil || joinGrantNames(t, s, Call{Session: newTestSessionKey()}) != "w\xff" {
		t.Errorf("expected DeleteSession to remove the grants of the session; error = %v", err)
	}
}

func TestOnlyOneCallConsumesAOneTimeGrant(t *testing.T) {
	s := newTestStore(t)
	approveWrite(t, s, "o", Once)
	ids := map[string]bool{s.grants[0].ID: true}
	var successCount atomic.Int32
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			if ok, _ := s.ConsumeGrants(Call{Session: newTestSessionKey(), ID: strconv.Itoa(i)}, ids); ok {
				successCount.Add(1)
			}
		})
	}
	group.Wait()
	resent, other := Call{Session: newTestSessionKey(), ID: s.grants[0].ConsumedBy}, Call{Session: newTestSessionKey(), ID: "other"}
	if successCount.Load() != 1 || joinGrantNames(t, s, resent) != "o" || joinGrantNames(t, s, other) != "" {
		t.Errorf("%d calls consumed the grant; expected it to apply to exactly one", successCount.Load())
	}
	if err := s.RefundGrants(resent, func(Grant) bool { return true }); err != nil || joinGrantNames(t, s, other) != "o" {
		t.Errorf("expected the refunded grant to apply to another call; error = %v", err)
	}
}

func TestRequestsAndGrantsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestStore(t)
		approveWrite(t, s, "o", Once)
		approveWrite(t, s, "s", Session)
		approveWrite(t, s, "w", Workspace)
		late := requestWrite(s, "late")
		time.Sleep(time.Minute)
		if _, err := s.ResolveRequest(late, true, Once); api.CodeOf(err) != api.NotFound || len(s.ListRequests()) != 0 {
			t.Errorf("resolving an expired request: error = %v, expected NotFound and no pending request", err)
		}
		early := joinGrantNames(t, s, Call{Session: newTestSessionKey()})
		time.Sleep(sessionLifetime)
		if later := joinGrantNames(t, s, Call{Session: newTestSessionKey()}); early != "sw" || later != "w" {
			t.Errorf("remaining grants = %q and then %q, expected sw and w", early, later)
		}
	})
}

func TestRequestsAreDeduplicatedAndBounded(t *testing.T) {
	s := newTestStore(t)
	if first := requestWrite(s, "a"); requestWrite(s, "a") != first || requestWrite(s, "b") == first {
		t.Error("expected one request ID for each set of targets")
	}
	for i := range 3 * maxRequestsPerSession {
		requestWrite(s, strconv.Itoa(i))
	}
	if n := len(s.ListRequests()); n != maxRequestsPerSession {
		t.Errorf("%d requests are pending, expected maxPerSession", n)
	}
}

func TestWaitForDecisionReturnsOnResolution(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestStore(t)
		id := requestWrite(s, "a")
		shortCtx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		resolved := make(chan bool)
		go func() { resolved <- s.WaitForDecision(t.Context(), id) }()
		if s.WaitForDecision(shortCtx, id) || !s.ListRequests()[0].HasWaiters() {
			t.Error("expected the timed-out waiter to return false and the other to remain blocked")
		}
		if _, err := s.ResolveRequest(id, false, ""); err != nil || !<-resolved {
			t.Error(err)
		}
	})
}

func TestGrantResolvesTheRequestsThatItCovers(t *testing.T) {
	s := newTestStore(t)
	requestWrite(s, filepath.Join("lib", "f"))
	other := requestWrite(s, "library")
	err := s.AddGrant(Grant{Target: policy.Target{Kind: policy.WritePath, Name: "lib"}, Scope: Global, Grantee: session.Key{Client: "owner"}})
	if remaining := s.ListRequests(); err != nil || len(remaining) != 1 || remaining[0].ID != other {
		t.Errorf("pending requests = %v, error = %v; expected only the request for library", remaining, err)
	}
}

func TestUnreadableGrantsGrantNothing(t *testing.T) {
	for _, content := range []string{`{"version":2,"grants":[]}`, `{"version":1,"gra`} {
		s := newTestStore(t)
		if err := os.WriteFile(s.path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := s.FindGrants(Call{}); api.CodeOf(err) != api.CorruptState || s.AddGrant(Grant{}) == nil {
			t.Errorf("%s: FindGrants error = %v; expected CorruptState and AddGrant to fail", content, err)
		}
	}
}

func TestReadsDoNotWaitForAGrantUpdate(t *testing.T) {
	s := newTestStore(t)
	approveWrite(t, s, "w", Workspace)
	call := Call{Session: newTestSessionKey()}
	// The predicate runs in the middle of an update, so a lock shared with readers would deadlock.
	err := s.RefundGrants(Call{Session: session.Key{Client: "owner", Workspace: "w"}}, func(Grant) bool {
		requestWrite(s, "pending")
		if actual := joinGrantNames(t, s, call); actual != "w" {
			t.Errorf("grants during an update = %q, expected w", actual)
		}
		return false
	})
	if requests := s.ListRequests(); err != nil || len(requests) != 1 {
		t.Errorf("pending requests = %v, error = %v; expected the one added during the update", requests, err)
	}
}

func TestLaterRequestSupersedesThoseThatItIncludes(t *testing.T) {
	s := newTestStore(t)
	request := func(command string, names ...string) string {
		r := Request{Session: newTestSessionKey(), CommandDigest: command, CommandText: command}
		for _, name := range names {
			r.Targets = append(r.Targets, policy.Target{Kind: policy.WritePath, Name: name})
		}
		return s.RequestApproval(r, time.Minute)
	}
	partial := request("first", "a")
	request("first", "a", "b")
	merged := request("second", "a", "b")
	if listed := s.ListRequests(); len(listed) != 1 || listed[0].ID != merged || len(listed[0].Merged) != 1 {
		t.Fatalf("pending requests = %v, expected only the last, with one merged command", listed)
	}
	if found, ok := s.FindRequest(partial); !ok || len(found.Targets) != 1 {
		t.Errorf("superseded request = %v, expected it to be unchanged", found)
	}
	if _, err := s.ResolveRequest(merged, true, Once); err != nil || len(s.ListRequests()) != 0 {
		t.Errorf("ResolveRequest error = %v, pending requests = %v; expected neither", err, s.ListRequests())
	}
	for command, expected := range map[string]string{"first": "ba", "second": "ba", "third": ""} {
		if actual := joinGrantNames(t, s, Call{Session: newTestSessionKey(), CommandDigest: command}); actual != expected {
			t.Errorf("grants of %s = %q, expected %q", command, actual, expected)
		}
	}
}
