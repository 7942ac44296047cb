package record

import (
	"slices"

	"autotune/objectives"
)

// QualityCheckName stands among a confirmation's unmet limits.
const QualityCheckName = "the quality check"

// QualityRule is how a study judges the answers of a lossy configuration.
type QualityRule struct {
	// MaxLoss is the highest [Quality.Loss] that may win.
	MaxLoss float64 `json:"max_loss"`
	// Command is a digest of the user's own evaluation. Without one, token probabilities are compared.
	Command string `json:"command,omitempty"`
}

// QualityReference is what the baseline gave, for other launches to be compared with.
type QualityReference struct {
	Answers []Answer           `json:"answers,omitempty"`
	Noise   *Match             `json:"noise,omitempty"` // of the baseline, asked again
	Scores  objectives.Metrics `json:"scores,omitempty"`
	Seconds float64            `json:"seconds"`           // that one check takes
	Command string             `json:"command,omitempty"` // as in the rule that it was recorded under
	QualityProblem
}

// QualityProblem says why there is no figure. A configuration that is Unchecked may win; one that Failed may not.
type QualityProblem struct {
	Unchecked string `json:"unchecked,omitempty"`
	Failed    string `json:"failed,omitempty"`
}

// Answer is a greedy answer. Its prompt and tokens are digests, so that the store holds none of the user's text.
type Answer struct {
	Prompt    uint32     `json:"prompt"`
	Own       bool       `json:"own,omitempty"` // the prompt is the user's
	Positions []Position `json:"positions"`
}

// Position is one token of an answer, and the likeliest tokens there with their log probabilities, the likeliest first.
type Position struct {
	Token    uint32    `json:"t"`
	Top      []uint32  `json:"k,omitempty"`
	Logprobs []float64 `json:"p,omitempty"`
}

// Match compares two servers over positions that follow the same text.
type Match struct {
	// Agreement is the share of the positions at which they have the same likeliest token.
	Agreement float64 `json:"agreement"`
	// Divergence is the mean KL divergence in nats, over the likeliest tokens.
	Divergence float64 `json:"divergence"`
	Positions  int     `json:"positions"`
	Prompts    int     `json:"prompts"`
	OwnPrompts int     `json:"own_prompts"`
}

// Quality is a launch's answers against the baseline's: a Match, or the scores of the user's own evaluation.
type Quality struct {
	*Match
	Noise          *Match             `json:"noise,omitempty"`
	Scores         objectives.Metrics `json:"scores,omitempty"`
	BaselineScores objectives.Metrics `json:"baseline_scores,omitempty"`
	// Loss is the share of the baseline's quality that is lost, beyond its own noise.
	Loss *float64 `json:"loss,omitempty"`
	QualityProblem
}

// Rejects reports whether a configuration of that quality, which may be nil, must not win.
func (r *QualityRule) Rejects(q *Quality) bool {
	return r != nil && q != nil && (q.Failed != "" || q.Loss != nil && *q.Loss > r.MaxLoss)
}

// QualityReference returns the baseline's, or nil.
func (s *Snapshot) QualityReference() *QualityReference {
	for i := max(s.Study.FirstTrial-1, 0); i < len(s.Trials); i++ {
		if t := &s.Trials[i]; t.State == OK && t.QualityReference != nil {
			return t.QualityReference
		}
	}
	return nil
}

// QualityChecks lists the trials that hold the result for each set of lossy settings: its last check that had one.
func (s *Snapshot) QualityChecks() (checks []*Trial) {
	for i := max(s.Study.FirstTrial-1, 0); i < len(s.Trials); i++ {
		t := &s.Trials[i]
		if t.State != OK || t.Quality == nil {
			continue
		}
		if n := slices.IndexFunc(checks, func(earlier *Trial) bool { return slices.Equal(earlier.Lossy, t.Lossy) }); n < 0 {
			checks = append(checks, t)
		} else if t.Quality.Unchecked == "" || checks[n].Quality.Unchecked != "" {
			checks[n] = t
		}
	}
	return checks
}

// NeedsQualityCheck reports whether some of these lossy settings are not the baseline's. A comparison always needs one.
func (s *Snapshot) NeedsQualityCheck(lossy []string) bool {
	baseline := s.Baseline()
	return s.Study.Compared || baseline != nil && !containsAll(baseline.Lossy, lossy)
}

// QualityJudge returns a function that gives the quality of some lossy settings, or nil if nothing is known of them.
// Settings that were not checked themselves fail if a part of them did.
func (s *Snapshot) QualityJudge() func(lossy []string) *Quality {
	checks, reference := s.QualityChecks(), s.QualityReference()
	return func(lossy []string) (quality *Quality) {
		if !s.NeedsQualityCheck(lossy) {
			return nil
		}
		if reference != nil && reference.QualityProblem != (QualityProblem{}) {
			quality = &Quality{QualityProblem: reference.QualityProblem}
		}
		if i := slices.IndexFunc(checks, func(t *Trial) bool { return slices.Equal(t.Lossy, lossy) }); i >= 0 {
			if quality = checks[i].Quality; quality.Unchecked == "" {
				return quality
			}
		}
		if i := slices.IndexFunc(checks, func(t *Trial) bool { return s.Study.Quality.Rejects(t.Quality) && containsAll(lossy, t.Lossy) }); i >= 0 {
			return checks[i].Quality
		}
		return quality
	}
}

// Damaging returns a function that reports whether some lossy settings must not win.
func (s *Snapshot) Damaging() func(lossy []string) bool {
	judge := s.QualityJudge()
	return func(lossy []string) bool { return s.Study.Quality.Rejects(judge(lossy)) }
}

func containsAll(all, some []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}
