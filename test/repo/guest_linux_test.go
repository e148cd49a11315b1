//go:build full

package repo_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// guestUnit runs /payload/main.sh after the boot, prints guestSuccess if it succeeds, and powers off.
const (
	guestSuccess = "guest script succeeded"
	guestUnit    = `[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
StandardOutput=tty
WorkingDirectory=/payload
ExecStartPre=insmod /boot/overlay.ko
ExecStart=bash -euxo pipefail main.sh
ExecStart=echo ` + guestSuccess + `
ExecStopPost=journalctl --no-pager --unit belay
`
)

// runInArm64Guest boots Debian's arm64 kernel and systemd under emulation, and runs testdata/script
// there as root. The guest has no network device. Its /payload is a copy of env's workspace.
func runInArm64Guest(t *testing.T, env *belaytest.Env, script string) {
	t.Helper()
	env.Environ = append(env.Environ, "GUEST_DIR="+getImagesDir(t)+"/arm64", "TESTDATA_DIR="+belaytest.RepoPath(t, "test/repo/testdata"))
	env.WriteFile("../root/etc/systemd/system/test.service", guestUnit)
	env.RunShell(`cp "$TESTDATA_DIR/client.sh" .; cp "$TESTDATA_DIR/` + script + `" main.sh
		cp -a "$GUEST_DIR/." ../root; cp -r . ../root/payload
		cd ..; cp root/boot/vmlinuz-* kernel; mke2fs -q -t ext4 -O ^has_journal -d root disk 2G`)

	// The kernel has NVMe and ext4 built in, so it needs no initrd.
	qemu := exec.CommandContext(t.Context(), "timeout", "30m", "qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72", "-smp", "2", "-m", "2G",
		"-nographic", "-no-reboot", "-nic", "none", "-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe", "-device", "nvme,drive=disk,serial=disk",
		"-kernel", "kernel", "-append", "root=/dev/nvme0n1 rw rootwait quiet panic=-1 mitigations=off init=/lib/systemd/systemd systemd.unit=test.service")
	qemu.Dir = env.Dir
	console, err := qemu.CombinedOutput()
	if err != nil || !strings.Contains(string(console), guestSuccess) {
		t.Fatalf("%s failed in the guest (qemu: %v):\n%s", script, err, console)
	}
	t.Logf("%s", console)
}

func TestSandboxOnArm64(t *testing.T) {
	env := belaytest.New(t)
	build := exec.Command("bash", "-euc", `go build -o "$0/belay" ./cmd/belay; go test -c -o "$0/sandbox.test" ./internal/sandbox`, env.Workspace)
	build.Dir, build.Env = belaytest.RepoPath(t, "."), append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the arm64 build failed: %v\n%s", err, out)
	}
	runInArm64Guest(t, env, "sandbox.sh")
}

// assertServiceServesAClient installs the arm64 package deb in a guest, and runs the manual's systemd commands.
func assertServiceServesAClient(t *testing.T, deb string) {
	env := belaytest.New(t)
	env.RunShell("cp " + deb + " belay.deb")
	for _, block := range belaytest.ExtractCodeBlocks(belaytest.ReadDoc(t, "deployment.md"), "sh") {
		if strings.Contains(block, "systemctl") {
			env.WriteFile("manual.sh", block)
		}
	}
	runInArm64Guest(t, env, "systemd.sh")
}
