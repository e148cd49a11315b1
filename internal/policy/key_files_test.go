//go:build unix

package policy

import (
	"strings"
	"testing"
)

// newKeyFilePolicy returns a policy in which a file contains a secret unless its name has "public".
func newKeyFilePolicy(targets ...Target) *Policy {
	p := newPolicyWithGrants(targets...)
	p.ContainsSecret = func(path string) bool { return !strings.Contains(path, "public") }
	p.IsStoredInGit = func(path string) bool { return strings.Contains(path, "stored") }
	return p
}

func TestOverwritingASecretNeedsTheGrantToReadIt(t *testing.T) {
	formatOverwrite := func(p *Policy, path string) string {
		return formatVerdicts(p.CheckWrite(path), p.Check(Delete, path), p.Check(Undo, path), p.Sandbox().CheckOverwrite(path))
	}
	for expected, paths := range map[string]string{
		"??y?": "/m/work/.env /m/work/a/tls.key /m/bound/.npmrc /m/work/id_rsa",
		"yyyy": "/m/work/main.go /m/work/.env.public /m/work/stored.pem /m/work/fixtures/.env /m/work/node_modules/a/.env /m/state/tmp/1/61/.env",
	} {
		for path := range strings.FieldsSeq(paths) {
			if actual := formatOverwrite(newKeyFilePolicy(), path); actual != expected {
				t.Errorf("verdicts for %s = %s, expected %s", path, actual, expected)
			}
		}
	}
	for kind, expected := range map[Kind]string{ToolEnvFiles: "yyy?", CommandEnvFiles: "??yy"} {
		if actual := formatOverwrite(newKeyFilePolicy(Target{Kind: kind}), "/m/work/.env"); actual != expected {
			t.Errorf("verdicts with the grant %s = %s, expected %s", kind, actual, expected)
		}
	}
}

func TestMoveIgnoresTheContentThatItReplaces(t *testing.T) {
	p := newKeyFilePolicy()
	p.Exists = func(path string) bool { return path == "/m/work/tls.key" || path == "/m/work/.env.local" }
	for to, expected := range map[string]Verdict{
		"/m/work/.env.bak": Allow, "/m/work/plain": NeedsApproval, "/m/work/tls.key": NeedsApproval, "/m/work/.env.local": NeedsApproval,
	} {
		if actual := p.Sandbox().CheckMove("/m/work/.env", to).Verdict; actual != expected {
			t.Errorf("moving .env to %s = %s, expected %s", to, actual, expected)
		}
	}
}

func TestBackupOfASecretFileIsProtectedWhileItContainsASecret(t *testing.T) {
	for expected, names := range map[Verdict]string{
		NeedsApproval: ".env~ #.env# #.env.local# .env___jb_tmp___ .env-prod .env_old .env2 .env+copy tls.key+(1) .envrc .flaskenv .dev.vars .dev.vars.staging tls.key.bak .tls.pem.swp id_rsa~",
		Allow:         "main.go~ #notes# .env-example.sample .env-public id_rsa.pub tls.key.md",
	} {
		for name := range strings.FieldsSeq(names) {
			if actual := newKeyFilePolicy().Sandbox().CheckRead("/m/work/" + strings.ReplaceAll(name, "+", " ")).Verdict; actual != expected {
				t.Errorf("reading %s = %s, expected %s", name, actual, expected)
			}
		}
	}
}
