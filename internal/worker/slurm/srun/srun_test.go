package srun

import (
	"strings"
	"testing"
)

func TestArguments(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "--exclude=n1",
		"srun -p gpu \\\r\n  --gres=gpu:{gpus}": "-p|gpu|--gres=gpu:2|--exclude=n1",
		"-x n[7-8] --comment 'a b; c' -N 1":     "-x|n[7-8]|--comment|a b; c|-N|1|--exclude=n[7-8],n1",
		"--exclusive --licenses=x":              "--exclusive|--licenses=x|--exclude=n1",
	} {
		options, err := Parse(text)
		if got := strings.Join(options.Arguments(Job{GPUs: 2, Exclude: []string{"n1"}})[3:], "|"); err != nil || got != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}
