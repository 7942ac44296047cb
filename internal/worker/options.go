// Package worker decides where a trial runs, starts its process there, and holds the controller's end of the
// conversation with it.
//
// A place is this machine, a host reached by ssh, or a Slurm job. All three run "autotune trial" and talk over its
// standard streams. A Pool belongs to one goroutine; a Allocation and its Session may be handed to another.
package worker

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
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

func refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Remote reports whether trials run on other machines.
func (o Options) Remote() bool { return len(o.SSH) > 0 || o.Slurm != nil }

// Spread reports whether trials may run elsewhere than the user's command would.
func (o Options) Spread() bool { return o.Remote() || o.GPUs != "" || o.Jobs > 1 }

// Validate checks what needs no machine.
func (o Options) Validate() error {
	switch {
	case o.Jobs < 0 || o.Jobs > MaxJobs:
		return refusef("--jobs must be from 1 to %d", MaxJobs)
	case len(o.SSH) > MaxJobs:
		return refusef("--ssh names more than the limit of %d hosts", MaxJobs)
	case o.GPUsPerTrial < 0:
		return refusef("--gpus-per-trial must be at least 1")
	case o.Slurm != nil && len(o.SSH) > 0:
		return refusef("give --slurm or --ssh, not both")
	case o.Slurm != nil && o.GPUs != "":
		return refusef("under --slurm, Slurm chooses the GPUs: ask for them in its options, as in --slurm '--gres=gpu:%s'", gpusPlaceholder)
	case o.GPUsPerTrial > 0 && o.GPUs == "" && !strings.Contains(*cmp.Or(o.Slurm, new("")), gpusPlaceholder):
		return refusef("--gpus-per-trial needs --gpus, or %s in the options of --slurm", gpusPlaceholder)
	}
	for _, host := range o.SSH {
		if host == "" || host[0] == '-' || strings.ContainsFunc(host, func(r rune) bool { return r == ',' || unicode.IsSpace(r) || unicode.IsControl(r) }) {
			return refusef("--ssh: %q is no host; give one host to each --ssh, and ssh's own options in ~/.ssh/config", host)
		}
	}
	if o.Slurm != nil {
		_, err := readSrunOptions(*o.Slurm)
		return err
	}
	return nil
}

var (
	// ErrLost means that a trial ended without a result, which says nothing about its configuration.
	ErrLost = errors.New("the trial ended without a result")
	// ErrTimeLimit is an ErrLost that is likely to repeat.
	ErrTimeLimit = fmt.Errorf("%w, at its job's time limit (raise --time among the options of --slurm)", ErrLost)
	// ErrGone means that the one worker that a trial wanted is not to be had.
	ErrGone = errors.New("its worker is gone")
)
