# Runs the image as the manual does, with the runtime's default seccomp profile and capabilities.
source "$TESTDATA_DIR/client.sh"
mkdir -p /etc/belay
create_token /etc/belay/policy.toml
echo "127.0.0.1 build.example" >>/etc/hosts

trap 'podman logs belay; podman rm --force --time 0 belay' EXIT
podman run -d --name belay -p 50051:50051 --stop-timeout 90 -e BELAY_SERVE_HOSTS=build.example \
	-v belay-state:/var/lib/belay -v belay-workspaces:/srv/workspaces -v /etc/belay:/etc/belay:ro belay
assert_contains "$(podman exec belay cat /proc/1/status)" $'Seccomp:\t2'
wait_until curl --fail --insecure https://build.example:50051/healthz
podman exec belay belay pair list
podman exec belay belay doctor
podman exec belay mkdir /srv/workspaces/shop
podman cp belay:/var/lib/belay/state/tls/cert.pem /etc/belay-ca.pem

export BELAY_SERVER=https://build.example:50051 BELAY_CA_CERT=/etc/belay-ca.pem
restart_daemon() {
	podman stop belay
	assert_contains "exit code $(podman inspect --format '{{.State.ExitCode}}' belay)." "exit code 0."
	podman start belay
}
check_client landlock
