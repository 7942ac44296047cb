package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/internal/memory"
	"autotune/internal/record"
	"autotune/spaces"
)

// narrowed returns the parameters as the search will meet them, and says which values it will skip and why.
func (f *fit) narrowed(params []*spaces.Param, own spaces.Config) (left []*spaces.Param, notes []string) {
	if f == nil || len(f.rules) == 0 {
		return params, nil
	}
	if f.baseline == nil && f.model != nil && f.estimate(own, f.demand(own)).Shortfall() > 0 {
		lenient := *f
		lenient.anyContext, f = true, &lenient // the context will be lowered until the baseline starts
	}
	for _, p := range params {
		if !f.sizer.Reads(p) {
			left = append(left, p)
			continue
		}
		var skipped []string
		var why string
		fails := func(value spaces.Value) bool { return !f.anyStarts(spaces.Config{p.Name: value}) }
		for _, value := range choicesOf(p) {
			if !value.IsNull() && fails(value) {
				skipped, why = append(skipped, value.String()), joinNew(why, f.reasonAgainst(p, value))
			}
		}
		narrow := *p
		if len(skipped) > 0 && f.space.Adapt && p.Range == nil && len(skipped) < len(p.Values) {
			narrow.Values, narrow.Lossy = slices.DeleteFunc(slices.Clone(p.Values), fails), slices.DeleteFunc(slices.Clone(p.Lossy), fails)
			notes = append(notes, fmt.Sprintf("dropped %s from %s: %s", strings.Join(skipped, ", "), p.Name, why))
		} else if len(skipped) > 0 {
			notes = append(notes, fmt.Sprintf("the search skips %s at %s: %s", p.Name, strings.Join(skipped, ", "), why))
		}
		left = append(left, &narrow)
	}
	return left, notes
}

func joinNew(said, more string) string {
	if said == "" || strings.Contains(said, more) {
		return cmp.Or(said, more)
	}
	return said + "; " + more
}

// reasonAgainst gives the first rule that leaves a value no configuration, in that rule's words.
func (f *fit) reasonAgainst(p *spaces.Param, value spaces.Value) string {
	config, fewer := spaces.Config{p.Name: value}, *f
	for i, r := range f.rules {
		if fewer.rules = f.rules[:i+1]; !fewer.anyStarts(config) {
			return cmp.Or(f.refusal(config, r), "it would not fit in the GPU's memory")
		}
	}
	return ""
}

// doubts are the reasons to expect that a command will not start. It is launched all the same.
func (f *fit) doubts(own spaces.Config) (warnings []string) {
	if f == nil || f.baseline != nil {
		return nil
	}
	demand := f.demand(own)
	for _, r := range f.allRules() {
		if why := r(own, demand); why != "" {
			warnings = append(warnings, "the baseline is not expected to start: "+why)
		}
	}
	if f.model != nil && len(warnings) == 0 && f.device(demand).Total > 0 {
		if estimate := f.estimate(own, demand); estimate.Shortfall() > 0 {
			warnings = append(warnings, "the baseline may not start: "+describeShortfall(estimate))
		}
	}
	usesFP8 := demand.FP8 != ""
	for _, p := range f.space.Params {
		usesFP8 = usesFP8 || slices.ContainsFunc(p.Values, func(v spaces.Value) bool { return f.demand(spaces.Config{p.Name: v}).FP8 != "" })
	}
	if has := f.capability(); usesFP8 && !f.space.Adapt && has >= convertedFP8 && has < nativeFP8 {
		warnings = append(warnings, fmt.Sprintf("fp8 is native from compute capability %.1f, and this GPU has %.1f: it may be slow, or refused", nativeFP8, has))
	}
	return warnings
}

func (f *fit) describe(own spaces.Config) []string {
	switch {
	case f == nil:
		return nil
	case f.model == nil:
		return []string{"no estimate: " + f.noModel.Error()}
	}
	demand := f.demand(own)
	estimate, gpu := f.estimate(own, demand), f.device(demand)
	weights := size(estimate.Weights) + " of weights"
	if demand.Tensor*demand.Pipeline > 1 {
		weights += fmt.Sprintf(" (%s on each GPU)", size(estimate.WeightsPerGPU))
	}
	lines := []string{fmt.Sprintf("%s, and %s of KV cache for each token", weights, size(estimate.BytesPerToken))}
	if !estimate.Sized {
		return lines
	}
	capacity := fmt.Sprintf("the baseline's cache holds about %s tokens (%s)", humanize.Comma(int64(estimate.Tokens())), size(float64(estimate.Tokens())*estimate.BytesPerToken))
	if gpu.Total > 0 {
		capacity += fmt.Sprintf(", with %s free of %s", size(gpu.Free()), size(gpu.Total))
	}
	return append(lines, capacity)
}

// announceCapacity holds the estimate against what the baseline reported, and says what is skipped because of it.
func (s *Study) announceCapacity(baseline *record.Trial) {
	f := s.fit()
	if f == nil || f.model == nil || baseline.Engine == nil || baseline.Engine.KVCapacityTokens == 0 {
		return
	}
	demand := f.demand(baseline.Params)
	if expected := f.model.Estimate(demand.Launch, f.device(demand).GPU); expected.Sized {
		s.log.Info("the baseline's KV cache, in tokens", "reported", baseline.Engine.KVCapacityTokens, "estimated", expected.Tokens())
	}
	_, notes := f.narrowed(s.space.Params, baseline.Params)
	for _, note := range notes {
		s.log.Info(note)
	}
}

// describeDuration guesses how long a study will take before any trial has shown it.
func (s *Study) describeDuration(f *fit) string {
	const diskBytesPerSecond, stopping = 1 * memory.GiB, 10 * time.Second
	study := s.state.Study
	if len(s.state.Ended()) > 0 {
		return ""
	}
	trials := 1.0
	for _, p := range s.space.Params {
		if trials *= float64(len(p.Values)); p.Range != nil {
			trials = math.Inf(1)
			break
		}
	}
	launches := min(trials+1, cmp.Or(float64(study.Budget), math.Inf(1))) + 2*float64(study.Confirm)
	var further string
	if n := s.mostToShorten(); n > 0 {
		further = fmt.Sprintf("; shortening a winner's command may take %d more", n)
	}
	if s.space.Measure != "" {
		if math.IsInf(launches, 1) {
			return ""
		}
		return fmt.Sprintf("about %.0f runs of your measure command%s", launches, further)
	}
	each := s.engine.UsualStart() + s.measuringTime() + stopping
	if f != nil && f.model != nil {
		each += time.Duration(f.model.Estimate(memory.Launch{}, memory.GPU{}).Weights / diskBytesPerSecond * float64(time.Second))
	}
	// The baseline and the pairs run alone, and the search's launches side by side.
	alone, jobs := 1+2*float64(study.Confirm), float64(s.pool.Jobs())
	rounds := alone + math.Ceil((launches-alone)/jobs)
	if fitting := max(math.Floor(float64(time.Until(study.Deadline))/float64(each)), 1); !study.Deadline.IsZero() && fitting < rounds {
		rounds, launches, further = fitting, fitting+max(fitting-alone, 0)*(jobs-1), ""
	}
	return fmt.Sprintf("roughly %s: some %.0f launches of about %s each%s", roughly(rounds*each.Seconds()), launches, roughly(each.Seconds()), further)
}

func (s *Study) measuringTime() time.Duration {
	load, calibration := s.workload, s.goal.calibration(s.state.Study.Deadline)
	measuring := calibration.Budget
	switch {
	case load.Duration > 0:
		measuring = load.Duration
	case load.Requests > 0 && load.Rate > 0:
		measuring = time.Duration(min(float64(load.Requests)/load.Rate, 1e8) * float64(time.Second))
	}
	if s.goal.searchesLoad() {
		const levels = 4
		measuring *= levels
	}
	return measuring
}

func roughly(seconds float64) string {
	switch {
	case seconds < 90:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 90*60:
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return fmt.Sprintf("%.1f h", seconds/3600)
}
