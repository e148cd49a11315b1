package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// TestMain lets the test binary act as the programs that the tests start.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "run-parent":
		child := exec.Command(os.Args[0], "run-child")
		child.Stdout = os.Stdout
		if child.Start() == nil {
			os.Exit(7)
		}
	case "run-child":
		fmt.Println("alive")
		time.Sleep(time.Hour)
	case "run-script":
		fmt.Print(DropPrivileges())
	default:
		os.Exit(m.Run())
	}
}

func TestSessionCloseKillsOrphans(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	session := New(Options{}).NewSession()
	defer session.Close()
	self, _ := os.Executable()
	p, err := session.Start(Command{Argv: []string{self, "run-parent"}, Env: os.Environ(), Files: []*os.File{nil, writer}, Host: true})
	_ = writer.Close()
	if err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(reader).ReadString('\n')
	if exit := p.Wait(); exit.Code != 7 || line != "alive\n" || p.isDone() {
		t.Fatalf("parent exit = %+v, child output = %q, isDone = %t; expected code 7, alive and false", exit, line, p.isDone())
	}
	_ = session.Close()
	<-p.Done()
	_, _ = io.ReadAll(reader) // EOF arrives only after the orphan has exited
}

func TestDropPrivilegesAssignsJobObject(t *testing.T) {
	self, _ := os.Executable()
	if out, err := exec.Command(self, "run-script").Output(); string(out) != "<nil>" {
		t.Errorf("DropPrivileges() = %s, %v; expected <nil>", out, err)
	}
}
