# Sourced by the deployment scripts: the checks that a remote client makes of each deployment.

# assert_contains TEXT EXPECTED fails unless TEXT contains EXPECTED.
assert_contains() {
	[[ $1 == *"$2"* ]] || { echo "expected '$2' in: $1" >&2; exit 1; }
}

# wait_until COMMAND... retries COMMAND until it succeeds, for at most five minutes.
wait_until() {
	local deadline=$((SECONDS + 300))
	until "$@" >/dev/null 2>&1; do
		[ $SECONDS -lt $deadline ] || { "$@"; return; }
		sleep 1
	done
}

# create_token POLICY sets BELAY_TOKEN, and writes deploy/policy.toml to POLICY with that token for the client builder.
create_token() {
	local output
	output=$(belay token new)
	BELAY_TOKEN=$(grep -o 'belay_[[:alnum:]_-]*' <<<"$output")
	export BELAY_TOKEN
	sed "s/^# token_sha256 = .*/$(grep -o 'token_sha256 = ".*"' <<<"$output")/" "$DEPLOY_DIR/policy.toml" >"$1"
}

# check_client BACKEND edits a file and runs commands in an empty workspace of BELAY_SERVER, calls the
# function restart_daemon, and undoes both changes. The sandbox must be BACKEND, at the level full.
check_client() {
	local -x BELAY_WORKSPACE=/srv/workspaces/shop
	local result
	belay write notes --content first
	belay edit notes --old-string first --new-string second
	result=$(belay call run '{"command": "mv notes moved && echo created >created"}' | tr -d ' \n')
	assert_contains "$result" '"exit_code":0'
	assert_contains "$result" "\"backend\":\"$1\""
	assert_contains "$result" '"level":"full"'

	# The daemon's user can read its policy, but a command must not.
	assert_contains "$(belay run -- bash -c 'cat /etc/belay/policy.toml || echo denied')" denied

	restart_daemon
	assert_contains "$(belay read moved)" second
	belay undo
	assert_contains "$(belay read notes)" second
	belay undo
	assert_contains "$(belay run -- bash -c 'echo "[$(ls -A)] $(cat notes)"')" "[notes] first"
}
