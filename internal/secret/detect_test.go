package secret

import (
	"strings"
	"testing"
)

func TestRedactReplacesOnlyTheSecret(t *testing.T) {
	const value = "s3cr3tValue0123456789"
	for _, format := range []string{
		"psql postgres://app:%@db/x", "redis://:%@cache", "git clone https://%@host/x.git", "AccountName=a;AccountKey=%;Suffix=b",
		`curl -H "Authorization: Bearer %" url`, "curl -H 'X-Api-Key: %'", "curl -u me:% url", "deploy --api-token % now",
		"API_TOKEN=% make", "STRIPE_KEY='%'", `{"password": "%"}`, "//host/:_authToken=%", "token=%$(rm x)",
		"-----BEGIN PRIVATE KEY-----%\n-----END PRIVATE KEY-----",
	} {
		text := strings.Replace(format, "%", value, 1)
		text = strings.Replace(text, "-----"+value, "-----\n"+value, 1)
		if actual, expected := Redact(text), strings.Replace(format, "%", Placeholder, 1); actual != expected {
			t.Errorf("Redact(%q) = %q, expected %q", text, actual, expected)
		}
		if found := Find(text); len(found) == 0 || found[0] != value {
			t.Errorf("Find(%q) = %q, expected %q", text, found, value)
		}
	}
}

func TestOrdinaryTextContainsNoSecret(t *testing.T) {
	for _, text := range []string{
		"registry=https://registry.example/", "//host/:_authToken=${NPM_TOKEN}", "https://me:$TOKEN@host/", "ssh://git@host:22/x", "API_KEY=\nPORT=8080000",
		"-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIU\n", "docker run -u 1000:1000", "grep -r password src", "max_tokens=1000000", `-H "Authorization: Bearer $T"`,
	} {
		if Contains(text) {
			t.Errorf("Contains(%q) = true, with the secrets %q", text, Find(text))
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("https://a:token=abcdefgh@b -----BEGIN PRIVATE KEY-----")
	f.Fuzz(func(t *testing.T, text string) {
		if redacted := Redact(text); (redacted != text) && !Contains(text) || len(Find(text)) > 0 && !strings.Contains(redacted, Placeholder) {
			t.Errorf("Redact(%q) = %q, but the secrets are %q", text, redacted, Find(text))
		}
	})
}

func TestIsPlainSetting(t *testing.T) {
	for line, expected := range map[string]bool{
		"": true, "PORT=3001": true, `export DEBUG="true"`: true, "API_URL=http://localhost:3000/api/v1": true, "NAME=": true,
		"PIN=1234": false, "ID=123456": false, "NAME=hunter2": false, "URL=http://localhost/?a=b": false, "# comment": false,
	} {
		if actual := IsPlainSetting(line); actual != expected {
			t.Errorf("IsPlainSetting(%q) = %v, expected %v", line, actual, expected)
		}
	}
}
