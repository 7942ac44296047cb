package worker

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"autotune/spaces"
)

// gpusPlaceholder, in srun's options, is the number of GPUs that a trial needs.
const gpusPlaceholder = "{gpus}"

// srunOptions are the user's, as words.
type srunOptions []string

func readSrunOptions(text string) (srunOptions, error) {
	words, err := shell.Fields(strings.ReplaceAll(text, "\r\n", "\n"), os.Getenv)
	if err != nil {
		return nil, refusef("--slurm: %w", err)
	}
	if len(words) > 0 && words[0] == "srun" {
		words = words[1:]
	}
	options := srunOptions(words)
	for i, word := range words {
		followsOption := i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.Contains(words[i-1], "=")
		if !strings.HasPrefix(word, "-") && !followsOption || word == "--" {
			return nil, refusef("--slurm: %q is no option; give only srun's options, as in --slurm '--partition=gpu --gres=gpu:1'", word)
		}
	}
	for _, names := range [][]string{{"--label", "-l"}, {"--output", "-o"}, {"--input", "-i"}, {"--pty"}, {"--multi-prog"}, {"--test-only"}} {
		if _, given := options.value(names...); given {
			return nil, refusef("--slurm: leave out %s, as autotune talks to each trial through srun; the logs are kept in the study's folder", names[0])
		}
	}
	for _, names := range [][]string{{"--ntasks", "-n"}, {"--nodes", "-N"}, {"--ntasks-per-node"}} {
		if value, given := options.value(names...); given && value != "1" && value != "1-1" {
			return nil, refusef("--slurm: a trial is one task on one node, so leave out %s; --jobs N runs several at once", names[0])
		}
	}
	return options, nil
}

// value finds the last of an option's spellings: --name=value, --name value, -xvalue or -x value.
func (o srunOptions) value(names ...string) (value string, given bool) {
	for i, word := range o {
		for _, name := range names {
			if name[1] == '-' && word != name {
				name += "="
			}
			if rest, found := strings.CutPrefix(word, name); found {
				if value, given = rest, true; word == name && i+1 < len(o) {
					value = o[i+1]
				}
			}
		}
	}
	return value, given
}

// clusters is the option that takes Slurm's other commands to the cluster that srun uses, if that is not the local one.
func (o srunOptions) clusters() []string {
	if names, given := o.value("--clusters", "--cluster", "-M"); given {
		return []string{"--clusters=" + names}
	}
	return nil
}

// Secrets are the credentials that srun's --export sets.
func (o Options) Secrets() spaces.Secrets {
	secrets := spaces.Secrets{}
	if o.Slurm == nil {
		return secrets
	}
	words, _ := readSrunOptions(*o.Slurm) // Validate refuses bad ones
	exported, _ := words.value("--export")
	for assignment := range strings.SplitSeq(exported, ",") {
		if name, value, isSet := strings.Cut(assignment, "="); isSet && spaces.IsSecretName(name) {
			secrets[name] = value
		}
	}
	return secrets
}

func (o srunOptions) sized() bool {
	return slices.ContainsFunc(o, func(word string) bool { return strings.Contains(word, gpusPlaceholder) })
}

// request is what one job asks for besides the user's options.
type request struct {
	gpus     int
	node     string // empty for any
	excluded []string
}

// arguments puts the user's options after our defaults and before our choice of nodes, as the last one counts.
func (o srunOptions) arguments(r request) []string {
	args := []string{"--job-name=autotune", "--nodes=1", "--ntasks=1"}
	for _, word := range o {
		args = append(args, strings.ReplaceAll(word, gpusPlaceholder, strconv.Itoa(r.gpus)))
	}
	switch own, _ := o.value("--exclude", "-x"); {
	case r.node != "":
		args = append(args, "--nodelist="+r.node)
	case len(r.excluded) > 0:
		args = append(args, "--exclude="+strings.Trim(own+","+strings.Join(r.excluded, ","), ","))
	}
	return args
}
