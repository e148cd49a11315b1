#!/usr/bin/env bash
# Git runs this in place of gpg or ssh-keygen, after which it is named. It sends what Git wants signed to belay, which
# signs it outside the sandbox. $BELAY_SIGNER contains the proxy's port and the command's credentials.
program=${0##*/}

# request_signature KEY signs standard input.
request_signature() {
	local LC_ALL=C payload status line
	IFS= read -r -d '' payload
	payload=$1$'\n'$payload
	exec 9<>"/dev/tcp/127.0.0.1/${BELAY_SIGNER%% *}" || return
	printf 'POST /sign/%s HTTP/1.0\r\nProxy-Authorization: Basic %s\r\nContent-Length: %d\r\n\r\n%s' \
		"$program" "${BELAY_SIGNER#* }" "${#payload}" "$payload" >&9
	read -r _ status _ <&9
	while read -r line <&9 && [[ $line != $'\r' ]]; do :; done
	if [[ $status != 200 ]]; then
		cat <&9 >&2
		return 1
	fi
	cat <&9
}

case "$program $*" in
"ssh-keygen -Y sign -n git -f "*)
	file=${!#}
	request_signature "$6" <"$file" >"$file.sig"
	;;
"gpg --status-fd=2 -bsau "*)
	request_signature "$3" && printf '\n[GNUPG:] SIG_CREATED \n' >&2
	;;
*)
	exec "$program" "$@"
	;;
esac
