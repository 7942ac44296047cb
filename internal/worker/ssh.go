package worker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"autotune/internal/engine"
	"autotune/internal/trial"
)

const (
	// The statuses of ssh's own failure, and of our script's two findings.
	sshFailed, notCopied, otherPlatform = 255, 97, 98
	copyTimeout                         = 15 * time.Minute
	// A lost trial has at most a heartbeat's timeout left to run, and then its server to stop.
	tidyTimeout = 3 * time.Minute
	// copies is the folder, on a host, of the releases that were sent to it.
	copies = `d="${XDG_CACHE_HOME:-$HOME/.cache}/autotune/bin"`
)

// sshOptions are the only ones that override the user's configuration: nobody is there to answer a prompt, and a
// terminal, a command or a port forward meant for a login would break the trial.
var sshOptions = []string{"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"}

// overSSH runs trials on one host, through the system's ssh.
type overSSH struct {
	host  string
	setup Setup
	// installed says that our own binary does not run there, so the one on the host's PATH is used.
	installed bool
	copying   sync.Mutex
}

// ownBinary names a copy by its content: two builds of one release may differ.
var ownBinary = sync.OnceValues(func() (b struct {
	path, name string
	size       int64
}, err error) {
	if b.path, err = Executable(); err != nil {
		return b, err
	}
	file, err := os.Open(b.path)
	if err != nil {
		return b, err
	}
	defer file.Close()
	digest := sha256.New()
	b.size, err = io.Copy(digest, file)
	b.name = fmt.Sprintf("autotune-%x", digest.Sum(nil)[:8])
	return b, err
})

func surveyOverSSH(ctx context.Context, host string, setup Setup) (Host, error) {
	h := &overSSH{host: host, setup: setup}
	v, err := h.visit(ctx)
	if unfit := (unfitBinary{}); errors.As(err, &unfit) {
		h.installed = true
		if v, err = h.visit(ctx); err != nil && ctx.Err() == nil {
			err = refusef("this autotune does not run there: %w\nInstall autotune %s on its PATH; now, %w", unfit, setup.Release, err)
		}
	}
	if err != nil {
		return Host{}, fmt.Errorf("--ssh %s: %w", host, err)
	}
	machine, err := v.describe(ctx)
	if err != nil {
		v.end(0)
		return Host{}, fmt.Errorf("--ssh %s: %w", host, err)
	}
	return Host{Name: host, Machine: machine, Programs: v, Connect: h.connect, refresh: h.refresh, leave: func() { v.end(exitWait) }}, nil
}

// command runs a script by sh, whatever the login shell is. So a script is one line, with no ' ! or \.
func (h *overSSH) command(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", append(sshOptions[:len(sshOptions):len(sshOptions)], h.host, "sh -c '"+script+"'")...)
}

// unfitBinary is why our binary cannot run on a host: another platform, an older C library, a disk mounted noexec.
type unfitBinary struct{ error }

func (h *overSSH) visit(ctx context.Context) (visit, error) {
	p, status, err := h.start(ctx)
	if status == notCopied {
		h.copying.Lock()
		defer h.copying.Unlock()
		if err = h.copyBinary(ctx); err == nil {
			p, status, err = h.start(ctx)
		}
	}
	switch {
	case err != nil && status == sshFailed && strings.Contains(err.Error(), "Permission denied"), err != nil && strings.Contains(err.Error(), "Host key verification failed"):
		return visit{}, fmt.Errorf("%w\nssh must log in without a question: try ssh -o BatchMode=yes %s true", err, h.host)
	case err != nil && status > 0 && status != sshFailed:
		return visit{}, unfitBinary{err}
	case err != nil:
		return visit{}, err
	}
	v, err := join(ctx, p, h.setup)
	if err != nil {
		p.end(0)
	}
	return v, err
}

// start returns the exit status too, if the process did not get as far as its hello.
func (h *overSSH) start(ctx context.Context) (*process, int, error) {
	binary, err := ownBinary()
	if err != nil {
		return nil, 0, err
	}
	script := fmt.Sprintf(`%s; if test -x "$d/%s"; then exec "$d/%[2]s" trial; fi; case $(uname -sm) in %s) exit %d;; esac; echo "the host is $(uname -sm), and this build is for %s/%s" >&2; exit %d`,
		copies, binary.name, platformPattern(), notCopied, runtime.GOOS, runtime.GOARCH, otherPlatform)
	if h.installed {
		script = `PATH="$PATH:$HOME/.local/bin:$HOME/go/bin" exec autotune trial`
	}
	p, err := startProcess(h.command(context.WithoutCancel(ctx), script), trial.HeartbeatTimeout, nil)
	if err != nil {
		return nil, 0, err
	}
	if err := p.awaitHello(ctx, trial.HeartbeatTimeout); err != nil {
		return nil, p.cmd.ProcessState.ExitCode(), err
	}
	return p, 0, nil
}

// platformPattern matches what uname -sm prints where this build runs.
func platformPattern() string {
	system := strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:]
	switch runtime.GOARCH {
	case "amd64":
		return system + "?x86_64"
	case "arm64":
		return system + "?arm64|" + system + "?aarch64"
	}
	return system + "?" + runtime.GOARCH
}

// copyBinary puts the copy in place only once it is whole, and clears away those that nobody has sent for a month.
func (h *overSSH) copyBinary(ctx context.Context) error {
	binary, err := ownBinary()
	if err != nil {
		return err
	}
	file, err := os.Open(binary.path)
	if err != nil {
		return err
	}
	defer file.Close()
	h.setup.Log.Info("copying autotune to the host", "host", h.host)
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	cmd := h.command(ctx, fmt.Sprintf(`%s; mkdir -p "$d" && t=$(mktemp "$d/autotune-XXXXXX") || exit; find "$d" -name "autotune-*" -mtime +30 -exec rm -f {} +; `+
		`if cat >"$t" && test $(wc -c <"$t") -eq %d && chmod 755 "$t" && mv "$t" "$d/%s"; then exit 0; fi; rm -f "$t"; exit 1`, copies, binary.size, binary.name))
	var said bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = file, &said, time.Second, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return errors.Join(context.Cause(ctx), fmt.Errorf("copying autotune: %s (%w)", engine.Printable(strings.TrimSpace(said.String())), err))
	}
	return nil
}

func (h *overSSH) connect(ctx context.Context, place *Allocation, _ func(string)) (Session, error) {
	v, err := h.visit(ctx)
	if err != nil {
		return nil, err
	}
	s := newSession(v.process, place, h.host, place.gpus)
	s.slot, s.remote = v.slot(place.slot), true
	s.finish = func(lost bool) error {
		if !lost {
			v.end(exitWait)
			return nil
		}
		v.end(time.Second)
		// A trial that lives stops by itself. This is for one that was killed; failing it, the slot's next trial tidies.
		ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
		defer cancel()
		if again, err := h.visit(ctx); err == nil {
			defer again.end(time.Second)
			_, _ = again.ask(ctx, trial.Question{Tidy: s.slot})
		}
		return nil
	}
	return s, nil
}

func (h *overSSH) refresh(ctx context.Context) (trial.Machine, error) {
	v, err := h.visit(ctx)
	if err != nil {
		return trial.Machine{}, err
	}
	defer v.end(exitWait)
	if _, err := v.ask(ctx, trial.Question{Tidy: v.slots + "-*.lock"}); err != nil {
		return trial.Machine{}, err
	}
	return v.describe(ctx)
}
