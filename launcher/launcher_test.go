//go:build linux

package launcher

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// startScript returns once the script has written its first line.
func startScript(t *testing.T, script string) (*Supervisor, *Process, *strings.Builder) {
	supervisor, err := NewSupervisor()
	if err != nil {
		t.Fatal(err)
	}
	stdout, writer := io.Pipe()
	var stderr strings.Builder
	process, err := supervisor.Start(Spec{Args: []string{"sh", "-c", script}, Env: os.Environ(), Stdout: writer, Stderr: &stderr})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = supervisor.Stop(0) })
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	stdout.Close()
	return supervisor, process, &stderr
}

func TestStopSendsSIGTERMFirstAndKeepsTheLastOutput(t *testing.T) {
	supervisor, process, stderr := startScript(t, `trap 'echo goodbye >&2; exit 5' TERM; sleep 1000 & echo up; wait`)
	if err := supervisor.Stop(time.Hour); err != nil || process.ExitCode() != 5 || stderr.String() != "goodbye\n" {
		t.Errorf("error %v, %s, said %q", err, process.Ending(), stderr)
	}
}

func TestStopKillsWhatIgnoresIt(t *testing.T) {
	supervisor, process, _ := startScript(t, `trap '' TERM; echo up; while :; do sleep 1000 & sleep 0.01; done`)
	if err := supervisor.Stop(50 * time.Millisecond); err != nil || process.ExitCode() != 137 || len(supervisor.Descendants()) > 0 {
		t.Errorf("error %v, %s, left %v", err, process.Ending(), supervisor.Descendants())
	}
}

func TestOrphanInItsOwnSessionNeitherHidesTheExitNorSurvives(t *testing.T) {
	supervisor, process, _ := startScript(t, `env -i setsid sh -c 'trap "" TERM; echo up; exec sleep 1000' & exit 3`)
	if err := process.WaitReady(t.Context(), func(context.Context) bool { return false }); !errors.Is(err, ErrExited) || process.Ending() != "exit status 3" {
		t.Errorf("error %v, %s", err, process.Ending())
	}
	orphans := supervisor.Descendants()
	if len(orphans) != 1 || orphans[0].ResidentBytes() == 0 {
		t.Fatalf("descendants %v", orphans)
	}
	if err := supervisor.Stop(time.Hour); err != nil || orphans[0].alive() {
		t.Errorf("error %v, alive %v", err, orphans[0].alive())
	}
}

func TestReusedPIDIsNotKilled(t *testing.T) {
	supervisor, _, _ := startScript(t, `echo up; exec sleep 1000`)
	member := supervisor.Descendants()[0]
	if err := StopSurvivors([]Identity{{PID: member.PID, Birth: "another boot/1"}}); err != nil || !member.alive() {
		t.Fatalf("a process with a reused id was killed; error %v", err)
	}
	if err := StopSurvivors([]Identity{member}); err != nil || member.alive() {
		t.Errorf("the survivor lives; error %v", err)
	}
}

func TestProgramIsFoundOnItsOwnPath(t *testing.T) {
	if _, err := LookPath("sh", []string{"PATH=/bin", "PATH=" + t.TempDir()}); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if path, err := LookPath("sh", []string{"PATH=/bin"}); path != "/bin/sh" {
		t.Errorf("got %q, %v", path, err)
	}
}
