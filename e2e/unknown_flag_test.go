package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestParameterThatTheEngineCallsUnknownIsDropped(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "command: vllm serve m\nparams: {max-num-seqs: [8, 16, 32], max-num-batched-tokens: [512, 1024]}"+quickLoad)
	u.script(rule{Launch: 2, Say: "vllm: error: unrecognized arguments: --max-num-batched-tokens 512", Exit: 2})
	const dropped = "dropped max-num-batched-tokens from the search"
	tuner := u.tune(2).expect(1, dropped, "Ended after 2 trials", "There is no verdict", "the search measured nothing but the baseline", "unrecognized arguments")
	if strings.Contains(tuner.stderr.String(), "keep-baseline") || tuner.stdout.String() != "" {
		t.Errorf("it gave a result: %s%s", tuner.stderr.String(), tuner.stdout.String())
	}
	u.tune(9).expect(0, dropped, "exhausted")
	launches := u.launches()
	for _, l := range launches[2:] {
		if slices.Contains(l.Args, "--max-num-batched-tokens") {
			t.Errorf("launched %v", l.Args)
		}
	}
	if len(launches) != 5 {
		t.Errorf("%d launches, want the baseline, the failure and three more", len(launches))
	}
}
