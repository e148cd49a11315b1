package sandbox

import (
	"io"
	"net"
	"strconv"
	"testing"

	"belay/internal/policy"
)

// startServer sends a greeting to each client of listener until the test ends, and returns its port.
func (f *fixture) startServer(listener net.Listener, err error) (port string) {
	f.Helper()
	f.assertNoError(err)
	f.Cleanup(func() { _ = listener.Close() })
	go func() {
		for err == nil {
			err = sendGreeting(listener)
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

func TestSessionCanConnectToItsServers(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.assertEqual(f.runConfined(`run_action serve tcp 127.0.0.1:0 | { read -r port; run_action dial tcp 127.0.0.1:$port; }; run_action reuse; run_action pair`), "hello\none\n")
		for _, address := range []string{"tcp :0", "unix ./socket", "unix $TMPDIR/socket", "unix @" + f.dir} {
			job := f.startScript("run_action serve " + address)
			if name := job.readLine(); address == "tcp :0" {
				f.assertEqual(f.runConfined("cat < /dev/tcp/127.0.0.1/"+name), "hello\n")
			} else {
				f.assertEqual(f.runConfined("run_action dial unix "+name), "hello\n")
			}
			job.waitForSuccess()
		}
		f.assertEqual(f.runConfined("run_action dial tcp 127.0.0.1:"+f.startServer(f.session.Listen())), "hello\n")
	})
}

func TestHostPortNeedsAGrant(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		port := f.startServer(net.Listen("tcp", "127.0.0.1:0"))
		dial, withoutGrant := "run_action dial tcp 127.0.0.1:"+port, f.policy
		f.assertDenials("assert_denied '"+dial+"'", "localhost:"+port)
		f.assertDenials("assert_denied 'cat < /dev/tcp/127.0.0.1/"+port+"'", "localhost:"+port)
		f.addGrant(policy.Port, port)
		f.assertEqual(f.runConfined(dial), "hello\n")
		f.policy = withoutGrant
		f.assertDenials("assert_denied '"+dial+"'", "localhost:"+port)
	})
}

func TestOtherSessionServerIsUnreachable(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		port := f.startScript("run_action serve tcp 127.0.0.1:0").readLine()
		f.restartSandbox()
		f.assertDenials("assert_denied 'run_action dial tcp 127.0.0.1:" + port + "'")
	})
}

func TestHostSocketsAreUnreachable(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		for _, address := range []string{f.outside + "/socket", f.dir + "/state/socket", "@" + f.dir} {
			f.startServer(net.Listen("unix", address))
		}
		log, err := net.ListenPacket("unixgram", f.outside+"/log")
		f.assertNoError(err)
		defer log.Close()
		f.assertDenials(`ln -s $OUTSIDE/socket link; assert_denied 'run_action datagram $OUTSIDE/log'
			for to in $OUTSIDE/socket link $STATE/socket @`+f.dir+`; do assert_denied 'run_action dial unix $to'; done`, "../outside/socket", "../state/socket")
	})
}

func TestPublishedPortIsOnTheHostsLoopback(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		f.assertNoError(err)
		port := free.Addr().(*net.TCPAddr).Port
		f.assertNoError(free.Close())
		published, err := f.session.Publish(port)
		f.assertNoError(err)
		defer published.Close()
		f.startScript("run_action serve tcp :" + strconv.Itoa(port)).readLine()
		connection, err := net.Dial("tcp", free.Addr().String())
		f.assertNoError(err)
		defer connection.Close()
		greeting, _ := io.ReadAll(connection)
		f.assertEqual(string(greeting), "hello\n")
	})
}
