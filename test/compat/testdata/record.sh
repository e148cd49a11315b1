#!/usr/bin/env bash
# Usage: record.sh BELAY ARCHIVE
#
# Writes a state directory with the released binary BELAY, and archives it with its workspace and
# with the responses that the binary gave. Run it once for each release that changes a stored format.
set -euo pipefail
binary=$(realpath "$1") archive=$(realpath "$2")
root=/var/tmp/belay-compat # a workspace's id derives from its path, so the test uses the same one
mkdir "$root"
trap '"$binary" stop >/dev/null; rm -rf "$root"' EXIT
unset ${!XDG_@} ${!BELAY_@}
export HOME=$root/home BELAY_STATE_DIR=$root/state BELAY_CONFIG=$root/home/.config/belay/config.toml
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.com GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.com
recorded=$root/recorded
mkdir -p "${BELAY_CONFIG%/*}" "$recorded" "$root"/{work/{src,out},granted}
cd "$root/work"

git init -q --template= -b main
echo out >.gitignore
for name in edited patched moved removed scripted unflushed src/a src/b out/built ../granted/file; do echo "$name" >"$name"; done
chmod +x src/b
ln -s a src/link
git add -A && git commit -qm initial
cp -a . "$recorded/original"

# record_call ID TOOL MEMBERS makes a call, and saves its request and response.
record_call() {
	echo "{\"call_id\": \"$1\", $3}" >"$recorded/$1.$2.request"
	"$binary" call "$2" - <"$recorded/$1.$2.request" >"$recorded/$1.response"
}
record_call write write '"path": "new/file", "content": "new\n"'
record_call edit edit '"path": "edited", "old_string": "edited", "new_string": "changed"'
record_call patch patch '"patch": "--- a/patched\n+++ b/patched\n@@ -1 +1 @@\n-patched\n+changed\n"'
record_call batch batch '"operations": [{"op": "move", "path": "moved", "to": "target"}, {"op": "remove", "path": "removed"}]'
record_call commit run '"command": "git commit -qam changes"'
record_call command run '"command": "rm -r src out; echo output"'
record_call script run_code '"code": "await tools.edit({path: \"scripted\", old_string: \"scripted\", new_string: \"changed\"}); return 42"'
record_call reverted write '"path": "reverted", "content": "reverted\n"'
record_call undo undo '"calls": ["reverted"]'

{ sleep 1; echo y; sleep 1; } | script -qec "$binary allow --read ../granted" /dev/null >/dev/null
"$binary" stop >/dev/null

"$binary" serve --listen 127.0.0.1:0 --tls-self-signed "$root/work" 2>"$root/serve.log" &
until address=$(grep -m1 -oE '127\.0\.0\.1:[0-9]+' "$root/serve.log"); do sleep 0.1; done
request=$("$binary" pair request --server "https://$address" --name laptop | grep -oP 'approve \K\w+')
"$binary" pair approve "$request" --client laptop >"$recorded/token"
printf 'version = 1\n[[client]]\nid = "laptop"\nfolder = [{path = "%s", permissions = ["read"]}]\n' "$root/work" >"${BELAY_CONFIG%/*}/policy.toml"
curl -fsS --noproxy '*' --cacert "$BELAY_STATE_DIR/tls/cert.pem" -o "$recorded/evidence" -w '%header{belay-evidence-id}' \
	-H "authorization: Bearer $(cat "$recorded/token")" -H "belay-workspace: $root/work" -H 'belay-evidence: true' \
	--json '{"path": "edited"}' "https://$address/belay.v1.Executor/ReadFile" >"$recorded/evidence-id"
"$binary" audit verify | grep -oP 'head \K\S+' >"$recorded/audit-head"

# Kill the daemon so that the last call is only in the journal.
record_call unflushed edit '"path": "unflushed", "old_string": "unflushed", "new_string": "changed"'
"$binary" call history '{}' >"$recorded/history"
kill -KILL $!
wait || true
tar -C "$root" --exclude daemon.sock --exclude daemon.log --owner 0 --group 0 --numeric-owner -czf "$archive" home state work granted recorded
