// Debian has no Git for Windows, so this git.exe forwards its arguments to the Linux git. Wine can
// start a Linux process but cannot wait for it, so the output and exit code are passed through
// files.
package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// drive is the Linux path of T:, set by the linker.
var drive string

func toLinuxArg(word string) string {
	if rest, ok := strings.CutPrefix(word, "T:"); ok {
		word = drive + strings.ReplaceAll(rest, `\`, "/")
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func main() {
	name := `T:\git-` + rand.Text()
	line := "HOME=" + toLinuxArg(os.Getenv("HOME")) + " GIT_CONFIG_NOSYSTEM=1 /usr/bin/git"
	for _, argument := range os.Args[1:] {
		line += " " + toLinuxArg(argument)
	}
	script := fmt.Sprintf("%s <%[2]s.in >%[2]s.out 2>%[2]s.err; echo $? >%[2]s.code", line, toLinuxArg(name))
	input, _ := io.ReadAll(os.Stdin)
	if err := errors.Join(os.WriteFile(name+".in", input, 0o600), os.WriteFile(name, []byte(script), 0o600)); err != nil {
		log.Fatal(err)
	}
	shell := syscall.StringToUTF16Ptr(`Z:\bin\sh ` + drive + "/" + name[len(`T:\`):])
	if err := syscall.CreateProcess(nil, shell, nil, nil, false, 0, nil, nil, new(syscall.StartupInfo), new(syscall.ProcessInformation)); err != nil {
		log.Fatal(err)
	}
	for ; ; time.Sleep(5 * time.Millisecond) {
		text, _ := os.ReadFile(name + ".code")
		if code, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			out, _ := os.ReadFile(name + ".out")
			errs, _ := os.ReadFile(name + ".err")
			os.Stdout.Write(out)
			os.Stderr.Write(errs)
			os.Exit(code)
		}
	}
}
