package trust

import (
	"testing"
)

const initial = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n[alias]\n\tmine = !true\n"

func TestOnlyInertSettingsMayChange(t *testing.T) {
	for added, expected := range map[string]bool{
		"[user]\nname = \"A # B\" ; comment\n":                                    true,
		"[branch \"a/b\"]\nremote = origin\nmerge = refs/heads/a":                 true,
		"[remote \"o\"]\nurl = git@example.com:a/b.git\nfetch = +refs/*:refs/*\n": true,
		"[remote \"o\"]\nurl = https://[::1]/a\n":                                 true,
		"[core]\nworktree = inside\n":                                             true,
		"[core]\nworktree = outside\n":                                            false,
		"[CORE]\nFSMonitor = x\n":                                                 false,
		"[user] [core] pager = x\n":                                               false,
		"[user]\nname = a\\\\\n[core]\npager = x\n":                               false,
		"[user]\n# a comment \\\n[core]\npager = x\n":                             false,
		"[user]\nname = a\\\n[core]\n":                                            true,
		"[includeIf \"gitdir:/\"]\npath = x\n":                                    false,
		"[remote.o]\nuploadpack = x\n":                                            false,
		"[remote \"o\"]\nurl = ext::sh -c x\n":                                    false,
		"[remote \"o\"]\nurl = helper://x\n":                                      false,
		"[remote \"o\"]\nurl = ssh://-oProxyCommand=x/y\n":                        false,
		"[branch \"a\"]\nremote = ext::x\n":                                       false,
		"[submodule \"a\"]\nupdate = !x\n":                                        false,
		"[alias]\nlg = log --oneline --graph\n":                                   true,
		"[alias]\nlg = log --output=x\n":                                          false,
		"[alias]\nlg = -p log\n":                                                  false,
		"[commit]\ntemplate = .gitmessage\n":                                      true,
		"[commit]\ntemplate = ~/.ssh/id_rsa\n":                                    false,
		"[alias]\nmine = !false\n":                                                false,
		"[user]\nname = \"unclosed\n":                                             false,
	} {
		if actual := IsInertConfigChange([]byte(initial), []byte(initial+added), func(path string) bool { return path == "inside" }); actual != expected {
			t.Errorf("%q: IsInertConfigChange = %v, expected %v", added, actual, !actual)
		}
	}
}
