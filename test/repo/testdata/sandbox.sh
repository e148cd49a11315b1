# Runs in the arm64 guest: doctor on both backends, and tests of the sandbox, as an unprivileged user.
source client.sh
assert_contains "$(uname -m)" aarch64
useradd --create-home user
cd /home/user
run_as_user() { setpriv --reuid user --regid user --clear-groups --reset-env "$@"; }

for backend in namespaces landlock; do
	echo "sandbox.backend = '$backend'" >config.toml
	report=$(run_as_user env BELAY_CONFIG="$PWD/config.toml" /payload/belay doctor)
	echo "$report"
	assert_contains "$report" "$backend"
done
# Emulation is slow, so run only the tests that cover the system call table and the assembly code.
tests='OrdinaryFileCalls|Openat2|RecorderReceives|BrokerBypasses|Datagrams|SessionCanConnect|HostPort|OtherProcesses|Terminals|CommandStarts'
run_as_user /payload/sandbox.test -test.v -test.run "$tests"
