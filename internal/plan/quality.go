package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/quality"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// Quality is how lossy configurations are judged.
type Quality struct {
	record.QualityRule
	Script string               // the user's own evaluation
	Score  objectives.Objective // which of its numbers counts, if not all
}

// readQuality returns nil where the check is turned off.
func readQuality(space *spaces.Space, options Options) (_ *Quality, err error) {
	q, given := &Quality{Script: space.Quality.Command, Score: objectives.Objective{Maximize: true}}, space.Quality
	if metric := given.Metric.Value; metric != "" {
		if !strings.HasPrefix(metric, "min:") && !strings.HasPrefix(metric, "max:") {
			metric = "max:" + metric
		}
		if q.Score, err = objectives.Parse(metric, true); err != nil {
			return nil, space.Errorf(given.Metric.Line, "quality's metric is a name, or min:NAME where lower is better")
		}
	}
	if q.MaxLoss = quality.DefaultMaxLoss; q.Script != "" {
		digest := sha256.Sum256([]byte(space.Secrets.Masker(nil).Replace(q.Script) + "\x00" + q.Score.String()))
		q.MaxLoss, q.Command = quality.DefaultMaxScoreLoss, fmt.Sprintf("%x", digest[:6])
	}
	if given.MaxLoss.Value != "" {
		if q.MaxLoss, err = parseShare(given.MaxLoss.Value); err != nil {
			return nil, space.Errorf(given.MaxLoss.Line, "max-loss: %w", err)
		}
	}
	if old := options.stored; old != nil && old.Study.Quality != nil {
		q.MaxLoss = old.Study.Quality.MaxLoss
	}
	switch {
	case options.NoQualityCheck && options.MaxQualityLoss != "":
		return nil, InputErrorf("give --max-quality-loss or --no-quality-check, not both")
	case options.NoQualityCheck:
		return nil, nil
	case options.MaxQualityLoss != "":
		if q.MaxLoss, err = parseShare(options.MaxQualityLoss); err != nil {
			return nil, InputErrorf("--max-quality-loss: %w", err)
		}
	}
	return q, nil
}

func parseShare(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		share /= 100
	}
	if err != nil || !(share >= 0 && share <= 1) {
		return 0, fmt.Errorf("%q is not a share from 0 to 100%%; write it as 5%% or 0.05", text)
	}
	return share, nil
}

// ChecksQuality reports whether some launch may have to be compared with the baseline.
func (p *Plan) ChecksQuality() bool {
	isLossy := func(param *spaces.Param) bool { return len(param.Lossy) > 0 }
	mayBeLossy := p.Second != nil || !p.Options.Lossless && slices.ContainsFunc(p.Space.Params, isLossy)
	return p.Quality != nil && mayBeLossy && (p.Engine != nil || p.Quality.Script != "")
}

func (p *Plan) describeQuality() string {
	if !p.ChecksQuality() {
		return ""
	}
	subject, method := "a lossy setting", "token probabilities"
	if p.Second != nil {
		subject = "the second command"
	}
	if p.Quality.Script != "" {
		method = "your quality command"
	}
	return fmt.Sprintf("%s may lose at most %.3g%%, by %s (--max-quality-loss)", subject, 100*p.Quality.MaxLoss, method)
}

// addQualityCommand gives a comparison the evaluation of the study that it repeats. That is not stored, so it is read from the space.
func addQualityCommand(first *spaces.Space, study record.Study) error {
	if cmp.Or(study.Quality, &record.QualityRule{}).Command == "" {
		return nil
	}
	space, err := spaces.Load(study.SpacePath, os.Environ())
	if err != nil {
		return fmt.Errorf("the study's quality command is in its space file: %w; to go without it, add --no-quality-check", err)
	}
	first.Quality = space.Quality
	maps.Copy(first.Secrets, space.Secrets)
	return nil
}
