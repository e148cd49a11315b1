package signer

import (
	"strings"
	"testing"
)

func TestGetObjectType(t *testing.T) {
	id, identity := strings.Repeat("a", 40)+"\n", "t <t@example.com> 1 +0000\n"
	commit := "tree " + id + "parent " + id + "author " + identity + "committer " + identity
	for payload, expected := range map[string]string{
		commit + "\nsubject\n": "commit",
		commit + "mergetag object " + id + " \n more\n\nsubject\n":        "commit",
		"object " + id + "type commit\ntag v1\ntagger " + identity + "\n": "tag",
		"text\n" + commit + "\n":                             "",
		commit + "\n\x00":                                    "",
		"tree " + id + "\nI owe you\n":                       "",
		"certificate version 0.1\npusher " + identity + "\n": "",
	} {
		if actual := getObjectType([]byte(payload)); actual != expected {
			t.Errorf("getObjectType(%q) = %q, expected %q", payload, actual, expected)
		}
	}
}
