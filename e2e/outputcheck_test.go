package e2e

import "testing"

const (
	goodAnswer  = "The capital of France is Paris, and the river that flows through it is the Seine, which rises in Burgundy and reaches the sea at Le Havre after many wide bends."
	otherAnswer = "The capital of France is Paris. It stands on the Seine, a river that has been at the heart of the city since it was founded on an island there by the Gauls."
	nonsense    = "ocado vessels Hib Palette ibus trig quot Rounded enz zzle Marg uby worksheets Kre pid onomous ffield Uz bek drip Ang ular sql tract eros Nim wob lat icum Dre vot gly"
)

func TestFastConfigurationThatAnswersBadlyNeverWins(t *testing.T) {
	t.Parallel()
	for fault, fast := range map[string]rule{
		"a prompt with a system message is nonsense": {Words: goodAnswer, SystemWords: nonsense},
		"repeats itself": {Words: "the"},
		"":               {Words: otherAnswer},
	} {
		u := newUser(t)
		u.write("space.yaml", "command: vllm serve model\nparams: {kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}}"+quickLoad)
		fast.When = "fp8"
		u.script(fast, rule{Words: goodAnswer, FirstTokenMS: 200})
		u.tune(2).expect(0, fault)
		code, winner := u.trials()[1].Failure.Code, u.best().Params["kv-cache-dtype"]
		if fault != "" && (code != "bad-output" || winner != "auto") || fault == "" && winner != "fp8" {
			t.Errorf("where the answer %q: the code is %q, and the winner %v", fault, code, winner)
		}
	}
}
