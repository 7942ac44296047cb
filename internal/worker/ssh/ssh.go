// Package ssh runs trials on other hosts, through the system's ssh and the user's own ssh configuration.
//
// It assumes a login without prompts, and a POSIX sh on the host. It copies our binary there where that can run.
package ssh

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

	"autotune/internal/termtext"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/worker/process"
)

const (
	// The statuses of ssh's own failure, and of our script's two findings.
	sshFailed, notCopied, otherPlatform = 255, 97, 98
	copyTimeout                         = 15 * time.Minute
	// A lost trial has at most a heartbeat's timeout left to run, and then its server to stop.
	cleanupTimeout = 3 * time.Minute
	// setBinDir sets d to the folder, on a host, of the binaries that were copied to it.
	setBinDir = `d="${XDG_CACHE_HOME:-$HOME/.cache}/autotune/bin"`
)

// sshOptions are the only ones that override the user's configuration: nobody is there to answer a prompt, and a
// terminal, a command or a port forward meant for a login would break the trial.
var sshOptions = []string{"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"}

type host struct {
	name  string
	setup worker.Setup
	// installed says that our own binary does not run there, so the one on the host's PATH is used.
	installed bool
	copying   sync.Mutex
}

// ownBinary names a copy by its content: two builds of one release may differ.
var ownBinary = sync.OnceValues(func() (b struct {
	path, name string
	size       int64
}, err error) {
	if b.path, err = process.Executable(); err != nil {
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

// Open logs in to each host, copies our binary there if need be, and reads its machine.
func Open(ctx context.Context, options worker.Options, setup worker.Setup) (worker.Backend, []worker.Host, error) {
	hosts := make([]worker.Host, len(options.SSH))
	if setup.Offline {
		options.GPUs = "" // there are none to choose from
	}
	err := worker.ForEachHost(len(hosts), func(i int) (err error) {
		h := &host{name: options.SSH[i], setup: setup}
		if setup.Offline {
			hosts[i] = worker.Placeholder(ctx, h.name)
		} else if hosts[i], err = h.open(ctx); err != nil {
			return fmt.Errorf("--ssh %s: %w", h.name, err)
		}
		return nil
	})
	if err != nil {
		worker.CloseHosts(hosts)
		return nil, nil, err
	}
	return worker.NewMachines(options, hosts), hosts, nil
}

func (h *host) open(ctx context.Context) (worker.Host, error) {
	remote, err := h.login(ctx)
	if incompatible := (incompatibleBinary{}); errors.As(err, &incompatible) {
		h.installed = true
		if remote, err = h.login(ctx); err != nil && ctx.Err() == nil {
			err = worker.Refusef("this build of autotune does not run there: %w\nInstall autotune %s on its PATH; currently, %w", incompatible, h.setup.Release, err)
		}
	}
	if err != nil {
		return worker.Host{}, err
	}
	machine, err := remote.Describe(ctx)
	if err != nil {
		remote.Stop(0)
		return worker.Host{}, err
	}
	return worker.Host{Name: h.name, Machine: machine, Remote: true, Programs: remote, Connect: h.connect, Refresh: h.refresh, Close: func() { remote.Stop(process.ExitWait) }}, nil
}

// command runs a script by sh, whatever the login shell is. So a script is one line, with no ' ! or \.
func (h *host) command(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", append(sshOptions[:len(sshOptions):len(sshOptions)], h.name, "sh -c '"+script+"'")...)
}

// incompatibleBinary is why our binary cannot run on a host: another platform, an older C library, a disk mounted noexec.
type incompatibleBinary struct{ error }

func (h *host) login(ctx context.Context) (process.Remote, error) {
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
		return process.Remote{}, fmt.Errorf("%w\nssh must log in without prompting: try ssh -o BatchMode=yes %s true", err, h.name)
	case err != nil && status > 0 && status != sshFailed:
		return process.Remote{}, incompatibleBinary{err}
	case err != nil:
		return process.Remote{}, err
	}
	remote, err := process.Join(ctx, p, h.setup)
	if err != nil {
		p.Stop(0)
	}
	return remote, err
}

// start returns the exit status too, if the process did not get as far as its hello.
func (h *host) start(ctx context.Context) (*process.Process, int, error) {
	binary, err := ownBinary()
	if err != nil {
		return nil, 0, err
	}
	script := fmt.Sprintf(`%s; if test -x "$d/%s"; then exec "$d/%[2]s" trial; fi; case $(uname -sm) in %s) exit %d;; esac; echo "the host is $(uname -sm), and this build is for %s/%s" >&2; exit %d`,
		setBinDir, binary.name, platformPattern(), notCopied, runtime.GOOS, runtime.GOARCH, otherPlatform)
	if h.installed {
		script = `PATH="$PATH:$HOME/.local/bin:$HOME/go/bin" exec autotune trial`
	}
	cmd := h.command(context.WithoutCancel(ctx), script)
	p, err := process.Start(cmd, trial.HeartbeatTimeout, nil)
	if err != nil {
		return nil, 0, err
	}
	if err := p.AwaitHello(ctx, trial.HeartbeatTimeout); err != nil {
		return nil, cmd.ProcessState.ExitCode(), err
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
func (h *host) copyBinary(ctx context.Context) error {
	binary, err := ownBinary()
	if err != nil {
		return err
	}
	file, err := os.Open(binary.path)
	if err != nil {
		return err
	}
	defer file.Close()
	h.setup.Log.Info("copying autotune to the host", "host", h.name)
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	cmd := h.command(ctx, fmt.Sprintf(`%s; mkdir -p "$d" && t=$(mktemp "$d/autotune-XXXXXX") || exit; find "$d" -name "autotune-*" -mtime +30 -exec rm -f {} +; `+
		`if cat >"$t" && test $(wc -c <"$t") -eq %d && chmod 755 "$t" && mv "$t" "$d/%s"; then exit 0; fi; rm -f "$t"; exit 1`, setBinDir, binary.size, binary.name))
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = file, &stderr, time.Second, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return errors.Join(context.Cause(ctx), fmt.Errorf("copying autotune: %s (%w)", termtext.Printable(strings.TrimSpace(stderr.String())), err))
	}
	return nil
}

func (h *host) connect(ctx context.Context, a *worker.Allocation, _ func(string)) (worker.Session, error) {
	remote, err := h.login(ctx)
	if err != nil {
		return nil, err
	}
	s := process.NewSession(remote.Process, a, h.name, a.GPUs)
	s.Slot = remote.Slot(a.Slot)
	s.Finish = func(lost bool) error {
		if !lost {
			remote.Stop(process.ExitWait)
			return nil
		}
		remote.Stop(time.Second)
		// A trial that lives stops by itself. This is for one that was killed; failing it, the slot's next trial cleans up.
		ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
		defer cancel()
		if again, err := h.login(ctx); err == nil {
			defer again.Stop(time.Second)
			_, _ = again.Ask(ctx, trial.Question{Tidy: s.Slot})
		}
		return nil
	}
	return s, nil
}

func (h *host) refresh(ctx context.Context) (trial.Machine, error) {
	remote, err := h.login(ctx)
	if err != nil {
		return trial.Machine{}, err
	}
	defer remote.Stop(process.ExitWait)
	if _, err := remote.Ask(ctx, trial.Question{Tidy: remote.AllSlots()}); err != nil {
		return trial.Machine{}, err
	}
	return remote.Describe(ctx)
}
