package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/policy"
	"belay/internal/sandbox/broker"
)

// printOpenat2Results prints the result of opening each path under each combination of flags.
func printOpenat2Results(paths []string) error {
	dir, err := unix.Open("root", unix.O_PATH, 0)
	for _, path := range paths {
		for _, resolve := range []uint64{0, unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS, 1 << 20} {
			for _, flags := range []uint64{unix.O_RDONLY, unix.O_NOFOLLOW, unix.O_PATH | unix.O_DIRECTORY, unix.O_PATH | unix.O_RDWR} {
				fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: flags, Resolve: resolve})
				var stat unix.Stat_t
				_ = unix.Fstat(fd, &stat) // zero if the open failed
				fmt.Println(path, resolve, flags, stat.Ino, err)
			}
		}
	}
	return err
}

func createByOpenat2(args []string) error {
	_, err := unix.Openat2(unix.AT_FDCWD, args[0], &unix.OpenHow{Flags: unix.O_RDWR | unix.O_CREAT, Mode: 0o600})
	return err
}

func TestOpenat2BehavesAsOnTheHost(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("mkdir -p root/d; touch above root/d/f .env; ln -s d root/near; ln -s ../above root/up; ln -s /d/f root/absolute; ln -s loop root/loop")
		const script = "run_action openat2 . d d/f near near/f d/../d/f d/../../above up absolute /d/f ../root/d loop missing/f /proc/self/cwd/above"
		f.assertEqual(f.runConfined(script), f.runOnHost(script))
		f.assertDenials(`run_action create new; assert_denied 'run_action create .env'; assert_denied 'run_action create $OUTSIDE/f'`, ".env", "../outside/f")
	})
}

// exchangeDatagram sends a datagram to itself and prints it. It also sends to the port args[0] in every way.
func exchangeDatagram(args []string) error {
	socket, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return err
	}
	port, _ := strconv.Atoi(args[0])
	hostAddress := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}
	_, _ = socket.WriteToUDP([]byte("sendto"), hostAddress)
	_, _, _ = socket.WriteMsgUDP([]byte("sendmsg"), nil, hostAddress)
	if connected, err := net.DialUDP("udp4", nil, hostAddress); err == nil {
		_, _ = io.WriteString(connected, "write")
	}
	if _, err = socket.WriteToUDP([]byte("own\n"), &net.UDPAddr{IP: hostAddress.IP, Port: socket.LocalAddr().(*net.UDPAddr).Port}); err != nil {
		return err
	}
	buffer := make([]byte, 16)
	size, err := socket.Read(buffer)
	fmt.Print(string(buffer[:size]))
	return err
}

func TestDatagramsReachOnlyTheSession(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		host, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		f.assertNoError(err)
		defer host.Close()
		f.assertEqual(f.runConfined(fmt.Sprint("run_action udp ", host.LocalAddr().(*net.UDPAddr).Port)), "own\n")
		_, err = host.WriteTo([]byte("first"), host.LocalAddr())
		f.assertNoError(err)
		buffer := make([]byte, 16)
		size, err := host.Read(buffer)
		f.assertNoError(err)
		f.assertEqual(string(buffer[:size]), "first")
	})
}

func TestJVMEntriesInHostTmp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, listBackends()["landlock"], "/var/tmp")
	own, foreign := fmt.Sprintf("/tmp/belay-own%019d", os.Getpid()), fmt.Sprintf("/tmp/belay-host%019d", os.Getpid())
	f.assertNoError(os.WriteFile(foreign, nil, 0o600))
	defer os.Remove(foreign)
	out := f.runConfined(`test ${#TMPDIR} -le 24; mkdir ` + own + `; echo temp >` + own + `/f; cat ` + own + `/f
		run_action serve unix /tmp/.java_pid$$ | { read; run_action dial unix /tmp/.java_pid$$; }`)
	f.assertEqual(out, "temp\nhello\n")
	attachSocket := fmt.Sprint("/tmp/.java_pid", os.Getpid())
	f.assertDenials(`assert_denied 'cat `+foreign+`'; assert_denied 'touch `+attachSocket+`'; assert_denied 'mkdir /tmp/belay-predictable'
		touch f; assert_denied 'ln f `+own+`/link'`, foreign, attachSocket, "/tmp/belay-predictable")
	f.assertNoError(f.session.Close())
	if _, err := os.Lstat(own); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after the session, Lstat(%s) = %v, expected ErrNotExist", own, err)
	}
}

func TestLandlockEnforcesTheAllowListWithoutABroker(t *testing.T) {
	t.Parallel()
	f := newFixture(t, broker.Features{Namespaces: true, Landlock: getLandlockVersion()}, "/var/tmp")
	f.addGrant(policy.PartialSandbox, "")
	f.runOnHost("echo closed | tee ~/notes $STATE/token >../beside; echo open | tee f >$OUTSIDE/f")
	const script = `for path in ~/notes $STATE/token ../beside; do assert_denied "cat $path"; done; cp f /tmp; cat /tmp/f $OUTSIDE/f`
	f.assertEqual(f.runConfined(script), "open\nopen\n")
}

func TestOpenWaitsForALeaseToBeReleased(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("echo 1 >f")
		file, err := os.Open(f.workspace + "/f")
		f.assertNoError(err)
		defer file.Close()
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
		f.assertNoError(err)
		command := f.startScript("echo 2 >>f; cat f")
		// F_GETLEASE returns F_UNLCK once an open has started to break the lease.
		for lease := unix.F_RDLCK; lease == unix.F_RDLCK && !command.isDone(); time.Sleep(time.Millisecond) {
			lease, _ = unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
		}
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		f.assertNoError(err)
		f.assertEqual(command.waitForSuccess(), "1\n2\n")
	})
}
