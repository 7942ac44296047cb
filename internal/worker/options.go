package worker

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"autotune/internal/worker/slurm/srun"
	"autotune/spaces"
)

// MaxJobs bounds the trials at once, each of which holds a process and three pipes of the controller's.
const MaxJobs = 256

// Options are the flags that say where trials run. With none, they run here, one at a time.
type Options struct {
	GPUs         string // a list, or "all"; of each host
	GPUsPerTrial int
	MixedGPUs    bool
	SSH          []string
	Slurm        *string // srun's options
	Jobs         int
}

// Refusal is a fault in the options, or a machine that does not suit them.
type Refusal struct{ error }

// Refusef formats a [Refusal].
func Refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Remote reports whether trials run on other machines.
func (o Options) Remote() bool { return len(o.SSH) > 0 || o.Slurm != nil }

// Spread reports whether trials may run elsewhere than the user's command would.
func (o Options) Spread() bool { return o.Remote() || o.GPUs != "" || o.Jobs > 1 }

// Validate checks what needs no machine.
func (o Options) Validate() error {
	switch {
	case o.Jobs < 0 || o.Jobs > MaxJobs:
		return Refusef("--jobs must be from 1 to %d", MaxJobs)
	case len(o.SSH) > MaxJobs:
		return Refusef("--ssh lists more than the limit of %d hosts", MaxJobs)
	case o.GPUsPerTrial < 0:
		return Refusef("--gpus-per-trial must be at least 1")
	case o.Slurm != nil && len(o.SSH) > 0:
		return Refusef("give --slurm or --ssh, not both")
	case o.Slurm != nil && o.GPUs != "":
		return Refusef("under --slurm, Slurm chooses the GPUs: ask for them in its options, as in --slurm '--gres=gpu:%s'", srun.GPUsPlaceholder)
	case o.GPUsPerTrial > 0 && o.GPUs == "" && !strings.Contains(*cmp.Or(o.Slurm, new("")), srun.GPUsPlaceholder):
		return Refusef("--gpus-per-trial needs --gpus, or %s in the options of --slurm", srun.GPUsPlaceholder)
	}
	for _, host := range o.SSH {
		if host == "" || host[0] == '-' || strings.ContainsFunc(host, func(r rune) bool { return r == ',' || unicode.IsSpace(r) || unicode.IsControl(r) }) {
			return Refusef("--ssh: %q is not a valid host; give one host to each --ssh, and ssh's own options in ~/.ssh/config", host)
		}
	}
	if o.Slurm != nil {
		if _, err := srun.Parse(*o.Slurm); err != nil {
			return Refusal{err}
		}
	}
	return nil
}

// Secrets are the credentials that srun's --export sets.
func (o Options) Secrets() spaces.Secrets {
	secrets := spaces.Secrets{}
	if o.Slurm == nil {
		return secrets
	}
	words, _ := srun.Parse(*o.Slurm) // Validate refuses bad ones
	exported, _ := words.Value("--export")
	for assignment := range strings.SplitSeq(exported, ",") {
		if name, value, isSet := strings.Cut(assignment, "="); isSet && spaces.IsSecretName(name) {
			secrets[name] = value
		}
	}
	return secrets
}
