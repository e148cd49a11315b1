//go:build unix

package agent

import (
	"slices"
	"testing"
)

func TestArgumentsValues(t *testing.T) {
	args := Arguments{"-C", "a", "--cd=b", "-Cc", "--cdrom", "x", "--", "-C", "d"}
	if actual, expected := args.Values("-C", "--cd"), []string{"a", "b", "c"}; !slices.Equal(actual, expected) {
		t.Errorf("Values returned %q, expected %q", actual, expected)
	}
	if err := args.Reject(map[string]string{"--cd": "is rejected"}); err == nil {
		t.Error("Reject accepted --cd=b")
	}
	if err := (Arguments{"--", "--cd"}).Reject(map[string]string{"--cd": "is rejected"}); err != nil {
		t.Errorf("Reject returned %v for an argument after --, expected nil", err)
	}
}

func TestListPatchPaths(t *testing.T) {
	patch := "*** Begin Patch\r\n*** Update File:a/../b \r\n*** Move to: \uFEFF/abs\n+*** Add File: content\n*** Delete File: b\n*** Add File: c"
	if actual, expected := ListPatchPaths(patch, "/w"), []string{"/abs", "/w/b", "/w/c"}; !slices.Equal(actual, expected) {
		t.Errorf("ListPatchPaths returned %q, expected %q", actual, expected)
	}
}
