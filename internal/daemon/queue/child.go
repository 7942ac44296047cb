package queue

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"autotune/internal/worker/process"
)

// The variables that configure the daemon and its clients. No study sees them.
const (
	TokenVariable   = "AUTOTUNE_TOKEN"
	ServerVariable  = "AUTOTUNE_SERVER"
	CAVariable      = "AUTOTUNE_CA"
	WebhookVariable = "AUTOTUNE_WEBHOOK"
)

// ControllerFlag makes the study command take a [ControllerConfig].
const ControllerFlag = "under-daemon"

// A controller's exit statuses, of those that are not worth a retry.
const (
	exitBadInput   = 2
	exitInfeasible = 3
)

// stopTimeout is how long a controller may take to stop. Past it, its trial is left to stop by itself.
const stopTimeout = 2 * time.Minute

var (
	daemonVariables = []string{TokenVariable, ServerVariable, CAVariable, WebhookVariable}
	// These belong to a login, which the study outlasts. GPU locks are in TMPDIR, so all studies must share one.
	loginVariables = []string{"TMPDIR", "XDG_RUNTIME_DIR", "PWD", "OLDPWD", "SHLVL", "_"}
)

// SubmittedEnv returns the variables of environ that are sent with a submission: a space, an engine or a measure command
// may read any, so that is all but the daemon's own and a login's.
func SubmittedEnv(environ []string) map[string]string {
	env := map[string]string{}
	for _, assignment := range environ {
		if name, value, ok := strings.Cut(assignment, "="); ok && name != "" && !slices.Contains(daemonVariables, name) && !slices.Contains(loginVariables, name) {
			env[name] = value
		}
	}
	return env
}

// environ overrides our variables with a submission's. Of two assignments to a name, exec takes the last.
func (q *Queue) environ(s Submission) []string {
	environ := os.Environ()
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		environ = append(environ, name+"="+s.Env[name])
	}
	return slices.DeleteFunc(append(environ, "PWD="+s.Dir), func(assignment string) bool {
		name, value, _ := strings.Cut(assignment, "=")
		return slices.Contains(daemonVariables, name) || value == q.options.Token
	})
}

// controllerCommand puts our flags first, where nothing in the submission can change their meaning.
func (q *Queue) controllerCommand(ctx context.Context, s Submission, flags ...string) *exec.Cmd {
	self, _ := process.Executable() // without one, the start fails
	cmd := exec.CommandContext(ctx, self)
	cmd.Args = slices.Concat([]string{os.Args[0], "--" + ControllerFlag}, flags, s.Args)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.Dir, q.environ(s), stopTimeout
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // the terminal's signals are for the daemon to pass on
	return cmd
}

// execController sends a controller its config, and waits for it. Its input stays open until it is to stop.
func execController(cmd *exec.Cmd, config ControllerConfig) error {
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = in.Close
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = json.NewEncoder(in).Encode(config) // if it has exited, its status says why
	return cmd.Wait()
}

// exitReason is the error with which a controller ended, else how it ended.
func exitReason(stderr string, ended error) string {
	const prefix = "\nautotune: "
	stderr = "\n" + stderr
	if at := strings.LastIndex(stderr, prefix); at >= 0 {
		return strings.TrimSpace(stderr[at+len(prefix):])
	}
	return "its controller ended with " + ended.Error()
}
