// Command loadgen compares autotune's load test with `vllm bench serve`.
//
//	go run ./bench/loadgen speed [-vllm PATH]          timing error, CPU and memory against a paced server
//	go run ./bench/loadgen agree -url URL -vllm PATH   both tools' figures for one real server
//
// It prints Markdown tables, and exits with 1 if a target is missed. Run it from the repository, on a quiet machine.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

var errMissed = errors.New("a target was missed")

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "loadgen:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 || (args[0] != "speed" && args[0] != "agree") {
		return errors.New("usage: loadgen speed|agree [flags]")
	}
	var t tools
	var l load
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	flags.StringVar(&t.autotune, "autotune", "", "the autotune program (default: built from this checkout)")
	flags.StringVar(&t.vllm, "vllm", "", "the vllm program; without it, speed measures autotune alone")
	flags.StringVar(&t.tokenizer, "tokenizer", "HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer for vllm bench serve")
	var compare func() error
	if args[0] == "speed" {
		many := flags.Int("memory-requests", 100_000, "requests in the test of memory; 0 skips it")
		compare = func() error { return speed(t, *many) }
	} else {
		flags.StringVar(&l.url, "url", "", "a running server")
		flags.IntVar(&l.concurrency, "concurrency", 4, "requests in flight")
		flags.IntVar(&l.requests, "requests", 24, "requests in each run")
		flags.IntVar(&l.promptTokens, "prompt-tokens", 128, "length of every prompt")
		flags.IntVar(&l.outputTokens, "output-tokens", 32, "length of every answer")
		repeats := flags.Int("repeats", 4, "runs of each tool")
		compare = func() error { return agree(t, l, *repeats) }
	}
	_ = flags.Parse(args[1:]) // exits on an error

	var err error
	if t.scratch, err = os.MkdirTemp("", "loadgen-bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(t.scratch) }()
	if t.autotune == "" {
		t.autotune = filepath.Join(t.scratch, "autotune")
		if output, err := exec.Command("go", "build", "-o", t.autotune, "autotune/cmd/autotune").CombinedOutput(); err != nil {
			return fmt.Errorf("building autotune: %w\n%s", err, output)
		}
	}
	return compare()
}

// targetCheck formats the result of a check, and records a miss.
type targetCheck struct{ err error }

func (v *targetCheck) of(met bool) string {
	if met {
		return "met"
	}
	v.err = errMissed
	return "MISSED"
}
