//go:build full

package repo_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"belay/internal/belaytest"
)

// getImagesDir returns the directory that .ci/images has filled.
func getImagesDir(t *testing.T) string {
	dir := os.Getenv("BELAY_TEST_IMAGES")
	if dir == "" {
		t.Fatal("BELAY_TEST_IMAGES is not set; run .ci/images DIR as root, and set it to DIR")
	}
	return dir
}

// isolateHost is a bash prelude for a new mount namespace. It redirects what container runtimes
// write to the system's directories, so that the host's are unchanged.
const isolateHost = `
mount --make-rshared /
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
layers=$(mktemp -d -p "$PWD")
for dir in /etc /opt /usr/libexec /var/lib /var/log; do
	mkdir -p "$layers$dir"/{upper,work}
	mount -t overlay -o "lowerdir=$dir,upperdir=$layers$dir/upper,workdir=$layers$dir/work" overlay "$dir"
done
mkdir -p containers /var/lib/containers
mount --bind containers /var/lib/containers
# Debian's default, crun, rejects hosts with both cgroup versions.
export CONTAINERS_CONF=/run/containers.conf
printf '[engine]\nruntime = "runc"\n' >$CONTAINERS_CONF
ip link set lo up
`

// runIsolatedScript runs testdata/name in env's workspace, in new mount and PID namespaces and any
// others that unshareFlags select. All processes that it starts end with it.
func runIsolatedScript(t *testing.T, env *belaytest.Env, name string, unshareFlags ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "unshare", append(unshareFlags, "--mount-proc", "--pid", "--kill-child",
		"bash", "-euo", "pipefail", "-c", isolateHost+`set -x; source "$TESTDATA_DIR/$0"`, name)...)
	command.Dir = env.Workspace
	command.Env = append(os.Environ(), "PATH="+filepath.Join(env.Dir, "bin")+":"+os.Getenv("PATH"), "BELAY_STATE_DIR="+env.State, "BELAY_CONFIG="+env.Config,
		"TESTDATA_DIR="+belaytest.RepoPath(t, "test/repo/testdata"), "DEPLOY_DIR="+belaytest.RepoPath(t, "deploy"),
		"IMAGES_DIR="+getImagesDir(t), "TLS="+belaytest.WriteCertificate(env, "cluster"))
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s failed: %v\n%s", name, err, out)
	}
}

func TestContainerImageServesAClientAcrossARestart(t *testing.T) {
	env := belaytest.New(t)
	belaytest.AddToPath(env)
	runIsolatedScript(t, env, "image.sh")
	t.Run("podman", func(t *testing.T) { runIsolatedScript(t, env, "podman.sh", "--net") })
	t.Run("kubernetes", func(t *testing.T) { runIsolatedScript(t, env, "kubernetes.sh", "--net") })
}
