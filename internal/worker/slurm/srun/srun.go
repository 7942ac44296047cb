// Package srun reads the options that the user gives to --slurm, and builds srun's command line from them.
package srun

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/shell"
)

// GPUsPlaceholder, in srun's options, is the number of GPUs that a trial needs.
const GPUsPlaceholder = "{gpus}"

// Options are the user's, as words.
type Options []string

// Parse splits the options as a shell would, and refuses those that would break a trial.
func Parse(text string) (Options, error) {
	words, err := shell.Fields(strings.ReplaceAll(text, "\r\n", "\n"), os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("--slurm: %w", err)
	}
	if len(words) > 0 && words[0] == "srun" {
		words = words[1:]
	}
	options := Options(words)
	for i, word := range words {
		followsOption := i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.Contains(words[i-1], "=")
		if !strings.HasPrefix(word, "-") && !followsOption || word == "--" {
			return nil, fmt.Errorf("--slurm: %q is not an option; give only srun's options, as in --slurm '--partition=gpu --gres=gpu:1'", word)
		}
	}
	for _, names := range [][]string{{"--label", "-l"}, {"--output", "-o"}, {"--input", "-i"}, {"--pty"}, {"--multi-prog"}, {"--test-only"}} {
		if _, given := options.Value(names...); given {
			return nil, fmt.Errorf("--slurm: leave out %s, as autotune talks to each trial through srun; the logs are kept in the study's folder", names[0])
		}
	}
	for _, names := range [][]string{{"--ntasks", "-n"}, {"--nodes", "-N"}, {"--ntasks-per-node"}} {
		if value, given := options.Value(names...); given && value != "1" && value != "1-1" {
			return nil, fmt.Errorf("--slurm: a trial is one task on one node, so leave out %s; --jobs N runs several at once", names[0])
		}
	}
	return options, nil
}

// Value finds the last of an option's spellings: --name=value, --name value, -xvalue or -x value.
func (o Options) Value(names ...string) (value string, given bool) {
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

// Clusters is the option that takes Slurm's other commands to the cluster that srun uses, if that is not the local one.
func (o Options) Clusters() []string {
	if names, given := o.Value("--clusters", "--cluster", "-M"); given {
		return []string{"--clusters=" + names}
	}
	return nil
}

// Sized reports whether the options ask for as many GPUs as each trial needs.
func (o Options) Sized() bool {
	return slices.ContainsFunc(o, func(word string) bool { return strings.Contains(word, GPUsPlaceholder) })
}

// Job is what one job asks for besides the user's options.
type Job struct {
	GPUs    int
	Node    string // empty for any
	Exclude []string
}

// Arguments puts the user's options after our defaults and before our choice of nodes, as the last one counts.
func (o Options) Arguments(j Job) []string {
	args := []string{"--job-name=autotune", "--nodes=1", "--ntasks=1"}
	for _, word := range o {
		args = append(args, strings.ReplaceAll(word, GPUsPlaceholder, strconv.Itoa(j.GPUs)))
	}
	switch own, _ := o.Value("--exclude", "-x"); {
	case j.Node != "":
		args = append(args, "--nodelist="+j.Node)
	case len(j.Exclude) > 0:
		args = append(args, "--exclude="+strings.Trim(own+","+strings.Join(j.Exclude, ","), ","))
	}
	return args
}
