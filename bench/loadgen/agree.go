package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"autotune/internal/loadgen"
)

// agree runs the two tools in turn on one server. They agree on a metric if their means differ by no more than
// the wider of their own ranges.
func agree(t tools, l load, repeats int) error {
	if l.url == "" || t.vllm == "" || repeats < 2 {
		return errors.New("agree needs -url, -vllm and at least 2 repeats")
	}
	target, err := loadgen.Discover(context.Background(), loadgen.Target{URL: l.url})
	if err != nil {
		return err
	}
	// Completions have no template and no role-only chunk, so the two tools' definitions coincide.
	l.model, l.api = target.Model, "completions"
	l.seed = rand.IntN(1 << 30) // prompts that no earlier run has left in the server's cache
	if _, err := t.ours(l); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}

	runners := []func(load) (reading, error){t.ours, t.peer}
	values := []map[string][]float64{{}, {}}
	for run := range 2 * repeats {
		tool := (run + 1) / 2 % 2 // ABBA, so that a drifting machine favours neither
		l.seed++
		r, err := runners[tool](l)
		if err != nil {
			return err
		}
		for name, value := range r.metrics {
			values[tool][name] = append(values[tool][name], value)
		}
	}

	var v targetCheck
	fmt.Println("| Metric | autotune: mean (range) | vllm bench serve: mean (range) | Difference | Within the spread |\n|---|---:|---:|---:|---|")
	for _, name := range []string{"throughput", "mean-ttft", "p50-ttft", "mean-tpot", "p50-tpot"} {
		ours, peer := values[0][name], values[1][name]
		if len(ours) != repeats {
			return fmt.Errorf("autotune reported no %s", name)
		}
		difference := stat.Mean(ours, nil) - stat.Mean(peer, nil)
		spread := max(slices.Max(ours)-slices.Min(ours), slices.Max(peer)-slices.Min(peer))
		fmt.Printf("| %s | %s | %s | %+.1f%% | %s |\n", name, summary(ours), summary(peer),
			100*difference/stat.Mean(peer, nil), v.of(math.Abs(difference) <= spread))
	}
	return v.err
}

func summary(values []float64) string {
	return fmt.Sprintf("%.1f (%.1f-%.1f)", stat.Mean(values, nil), slices.Min(values), slices.Max(values))
}
