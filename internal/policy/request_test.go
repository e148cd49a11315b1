//go:build unix

package policy

import (
	"slices"
	"testing"
)

func TestCompleteRequestAddsOnlyUncoveredTargets(t *testing.T) {
	p := newTestPolicy()
	toDecisions := func(targets ...Target) (decisions []Decision) {
		for _, target := range targets {
			decisions = append(decisions, Decision{Target: target})
		}
		return decisions
	}
	actual := p.CompleteRequest(toDecisions(Target{WritePath, "/m/a"}),
		toDecisions(Target{ReadPath, "/m/b/file"}, Target{WritePath, "/m/a/dir"}, Target{WritePath, "/m/b"}, Target{Host, "example.com:443"}))
	if expected := toDecisions(Target{WritePath, "/m/a"}, Target{WritePath, "/m/b"}, Target{Host, "example.com:443"}); !slices.Equal(actual, expected) {
		t.Errorf("CompleteRequest = %#v, expected %#v", actual, expected)
	}
}

func TestClassifyNeed(t *testing.T) {
	p := newTestPolicy()
	checkWrite := func(path string) []Decision { return []Decision{p.CheckCommandRequest(p.Sandbox().CheckWrite(path))} }
	for path, expected := range map[string]Need{
		"/m/home/.local/share/tool/history": Optional,
		"/usr/share/tool/cache":             Optional,
		"/m/output/file":                    Uncertain,
		"/m/home/.config/named/other":       Required,
		"/m/work/.envrc":                    Required,
	} {
		if actual := p.ClassifyNeed(checkWrite(path), checkWrite("/m/home/.config/named/file")); actual != expected {
			t.Errorf("ClassifyNeed of a write to %s = %d, expected %d", path, actual, expected)
		}
	}
}
