//go:build unix

package docs_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/process"
)

// An sh block is commands, and a text block is what the commands before it print.
var codeBlock = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```$")

func TestGettingStartedWorksAsPrinted(t *testing.T) {
	for _, program := range []string{"bash", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the guide needs " + program)
		}
	}
	terminal, steps := openTerminal(t), 0
	for _, block := range codeBlock.FindAllStringSubmatch(onFreePorts(t, readDoc(t, "getting-started.md")), -1) {
		if block[1] == "sh" {
			terminal.enter(block[2])
			steps++
		} else {
			terminal.await(block[2])
		}
	}
	if steps < 10 {
		t.Errorf("only %d blocks of commands were found", steps)
	}
}

func onFreePorts(t *testing.T, text string) string {
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`)
	printed := slices.Compact(slices.Sorted(slices.Values(address.FindAllString(text, -1))))
	free, err := process.FreeAddrs(len(printed))
	if err != nil {
		t.Fatal(err)
	}
	return address.ReplaceAllStringFunc(text, func(old string) string { return free[slices.Index(printed, old)] })
}

// terminal is one shell, in the clone, that ends at the first command to fail.
type terminal struct {
	t        *testing.T
	keyboard io.Writer
	ended    chan struct{}
	// screen is the file of its output, of which the latest commands' starts at from.
	screen string
	from   int
}

func openTerminal(t *testing.T) *terminal {
	home := t.TempDir()
	screen, err := os.Create(filepath.Join(home, "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	shell := exec.Command("bash", "-e")
	shell.Dir, shell.Stdout, shell.Stderr = "..", screen, screen
	shell.Env = append(os.Environ(), "GOBIN="+home, "TMPDIR="+home, "PATH="+home+":"+os.Getenv("PATH"), "no_proxy=127.0.0.1")
	// Its own process group, so that a failed test can end the servers that it started.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	keyboard, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	term := &terminal{t: t, keyboard: keyboard, ended: make(chan struct{}), screen: screen.Name()}
	go func() {
		_ = shell.Wait() // await reports an early end
		close(term.ended)
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // fails if all have gone
		<-term.ended
	})
	return term
}

func (term *terminal) output() string {
	text, err := os.ReadFile(term.screen)
	if err != nil {
		term.t.Fatal(err)
	}
	return strings.ReplaceAll(string(text[term.from:]), "\r", "")
}

// enter runs commands, and returns when the shell is ready for more.
func (term *terminal) enter(commands string) {
	term.t.Logf("$ %s", commands)
	screen, err := os.Stat(term.screen)
	if err == nil {
		term.from = int(screen.Size())
		_, err = fmt.Fprintf(term.keyboard, "%secho '[prompt]'\n", commands)
	}
	if err != nil {
		term.t.Fatal(err)
	}
	// The first commands compile the programs.
	term.awaitWithin(5*time.Minute, "[prompt]")
}

// await returns once the latest commands have printed this, where … stands for anything.
func (term *terminal) await(printed string) { term.awaitWithin(30*time.Second, printed) }

func (term *terminal) awaitWithin(patience time.Duration, printed string) {
	pattern := regexp.MustCompile("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(printed)), "…", ".*"))
	for deadline := time.After(patience); !pattern.MatchString(term.output()); {
		select {
		case <-term.ended:
			term.t.Fatalf("a command failed:\n%s", term.output())
		case <-deadline:
			term.t.Fatalf("the output is\n%s\nbut the guide says\n%s", term.output(), printed)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
