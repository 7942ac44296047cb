package study

import (
	"slices"
	"testing"

	"autotune/internal/plan"
	"autotune/internal/quality"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/trial"
	"autotune/objectives"
)

const lossySpace = "params: {a: [1, 2], b: {values: [1, 2, 3], lossy: [2, 3]}}\n"

// newEvaluatedFolder has a quality command in which b=2 loses 1% and b=3 loses 20%, unless it is "lenient" or "broken".
// It lists the configurations that were evaluated.
func newEvaluatedFolder(t *testing.T) (*folder, *[]string) {
	f, evaluated := newFolder(t, fasterButCostlier), &[]string{}
	f.followUp = func(spec trial.Spec, reading *record.Reading) {
		check := spec.Quality
		if check == nil {
			return
		}
		*evaluated = append(*evaluated, spec.Params.String())
		scores := objectives.Metrics{"score": map[string]float64{"1": 1, "2": 0.99, "3": 0.8}[spec.Params["b"].String()]}
		if check.Script == "lenient" {
			scores["score"] = 1
		}
		switch {
		case check.Script == "broken":
			reading.QualityReference = &record.QualityReference{QualityProblem: record.QualityProblem{Failed: "it broke"}}
		case check.Reference == nil:
			reading.QualityReference = &record.QualityReference{Scores: scores}
		default:
			reading.Quality = quality.CompareScores(check.Reference.Scores, scores, false)
		}
	}
	return f, evaluated
}

func expectWinner(t *testing.T, s *record.Snapshot, params, status string) {
	t.Helper()
	best, got := report.BestOf(s), ""
	if best.Quality != nil {
		got = best.Quality.Status
	}
	if best.Verdict != record.Improved || best.Params.String() != params || got != status || best.Lossy != nil && best.Lossless.Params.String() != "a=2 b=1" {
		t.Errorf("%s %s with quality %q, want %s with %q", best.Verdict, best.Params, got, params, status)
	}
}

func TestDamagingSettingIsEvaluatedOnceAndNeverTriedAgain(t *testing.T) {
	f, evaluated := newEvaluatedFolder(t)
	stored := f.run(lossySpace+"quality: {command: eval}", plan.Options{Confirm: 2, Try: []string{"b=3"}})
	expectWinner(t, stored, "a=2 b=2", report.QualityPassed)
	if len(*evaluated) != 3 || slices.Contains(f.launched, "a=2 b=3") {
		t.Errorf("evaluated %q of %q", *evaluated, f.launched)
	}
	if reranked, err := Rerank(stored, plan.Options{SLOs: []string{"cost<=3"}}); err != nil || report.BestOf(reranked).Params["b"].String() == "3" {
		t.Errorf("a new ranking let the damaging setting win, or %v", err)
	}
	f.expect(f.run(lossySpace+"quality: {command: eval}", plan.Options{Confirm: 2}), "improved a=2 b=2, after []")
}

func TestMovingTheQualityLimitMovesTheWinner(t *testing.T) {
	f, evaluated := newEvaluatedFolder(t)
	const space = lossySpace + "quality: {command: eval, max-loss: 25%}"
	expectWinner(t, f.run(space, plan.Options{Confirm: 2}), "a=2 b=3", report.QualityPassed)
	expectWinner(t, f.run(space, plan.Options{Confirm: 2, MaxQualityLoss: "0.5%"}), "a=2 b=1", "")
	expectWinner(t, f.run(space, plan.Options{Confirm: 2}), "a=2 b=3", report.QualityPassed)
	if len(*evaluated) != 3 {
		t.Errorf("evaluated %q", *evaluated)
	}
}

func TestFinalistThatFailsItsCheckGivesWayAfterOnePair(t *testing.T) {
	f, _ := newEvaluatedFolder(t)
	expectWinner(t, f.run(lossySpace, plan.Options{Confirm: 2, KeepFlags: true}), "a=2 b=3", report.QualityUnchecked)
	expectWinner(t, f.run(lossySpace+"quality: eval", plan.Options{Confirm: 2, KeepFlags: true}), "a=2 b=2", report.QualityPassed)
	if len(f.launched) != 2+4 {
		t.Errorf("launched %q", f.launched)
	}
	expectWinner(t, f.run(lossySpace+"quality: lenient", plan.Options{Confirm: 2, KeepFlags: true}), "a=2 b=3", report.QualityPassed)
}

func TestNothingLossyWinsUntilABrokenEvaluationIsFixed(t *testing.T) {
	f, _ := newEvaluatedFolder(t)
	expectWinner(t, f.run(lossySpace+"quality: broken", plan.Options{Confirm: 2}), "a=2 b=1", "")
	expectWinner(t, f.run(lossySpace+"quality: eval", plan.Options{Confirm: 2}), "a=2 b=2", report.QualityPassed)
}
