# Runs in the arm64 guest. It installs the package, and follows the manual to start the service.
source client.sh
dpkg --install belay.deb
DEPLOY_DIR=/usr/share/belay
source manual.sh

create_token /etc/belay/policy.toml
install -d -o belay -g belay /srv/workspaces/shop
export BELAY_SERVER=https://127.0.0.1:50051 BELAY_CA_CERT=/var/lib/belay/tls/cert.pem
restart_daemon() { systemctl restart belay; }
check_client namespaces

assert_contains "$(readlink "/proc/$(systemctl show --value --property MainPID belay)/exe")" /usr/bin/belay
systemctl stop belay
assert_contains "$(systemctl show --property Result --property NRestarts belay | sort | xargs)" "NRestarts=0 Result=success"
