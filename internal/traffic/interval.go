// Package traffic describes what a server is asked to do, from its /metrics or its log. It sends the server no
// request to answer, and keeps no text of any.
package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"autotune/internal/workload"
	"autotune/objectives"
)

// Interval is what replicas did between scrapes. Intervals add up, over time and over replicas.
type Interval struct {
	Seconds  float64 `json:"seconds"` // summed over the replicas
	Requests float64 `json:"requests"`

	Prompt       Histogram `json:"prompt,omitzero"`
	Output       Histogram `json:"output,omitzero"`
	PromptTokens float64   `json:"prompt_tokens,omitempty"`
	OutputTokens float64   `json:"output_tokens,omitempty"`

	TTFT    Histogram `json:"ttft,omitzero"` // in seconds, as are the next three
	TPOT    Histogram `json:"tpot,omitzero"`
	ITL     Histogram `json:"itl,omitzero"`
	Latency Histogram `json:"latency,omitzero"`

	PrefixHits    float64 `json:"prefix_hits,omitempty"`
	PrefixQueries float64 `json:"prefix_queries,omitempty"`

	Arrivals []Slot `json:"arrivals,omitempty"`
}

// Add adds another interval, with which it then shares nothing.
func (v *Interval) Add(other Interval) {
	v.Seconds, v.Requests = v.Seconds+other.Seconds, v.Requests+other.Requests
	v.PromptTokens, v.OutputTokens = v.PromptTokens+other.PromptTokens, v.OutputTokens+other.OutputTokens
	v.PrefixHits, v.PrefixQueries = v.PrefixHits+other.PrefixHits, v.PrefixQueries+other.PrefixQueries
	v.Prompt.add(other.Prompt)
	v.Output.add(other.Output)
	v.TTFT.add(other.TTFT)
	v.TPOT.add(other.TPOT)
	v.ITL.add(other.ITL)
	v.Latency.add(other.Latency)
	v.Arrivals = append(v.Arrivals, other.Arrivals...)
}

// Sum adds intervals up.
func Sum(intervals []Interval) (sum Interval) {
	for _, v := range intervals {
		sum.Add(v)
	}
	return sum
}

// CountsOnlyTokens reports whether tokens were served by an engine that neither counts nor times its requests.
func (v Interval) CountsOnlyTokens() bool {
	return v.OutputTokens > 0 && v.Requests+v.TTFT.Count+v.ITL.Count == 0
}

// Metrics are one replica's, under the load test's names. The server timed them, so they lack the network's share,
// and the percentiles are estimates within its buckets.
func (v Interval) Metrics() objectives.Metrics {
	metrics := objectives.Metrics{}
	if v.Seconds > 0 {
		metrics["throughput"] = v.OutputTokens / v.Seconds
		if !v.CountsOnlyTokens() {
			metrics["request-rate"] = v.Requests / v.Seconds
		}
	}
	// The mean gap between tokens is the mean TPOT, weighted by the answers' lengths.
	tpot := v.TPOT
	if tpot.Count == 0 {
		tpot = Histogram{Count: v.ITL.Count, Sum: v.ITL.Sum}
	}
	for name, h := range map[string]Histogram{"ttft": v.TTFT, "tpot": tpot, "itl": v.ITL, "latency": v.Latency} {
		if h.Count > 0 {
			metrics["mean-"+name] = 1000 * h.Mean()
		}
		if len(h.Buckets) > 0 {
			for prefix, q := range map[string]float64{"p50-": 0.5, "p90-": 0.9, "p95-": 0.95, "p99-": 0.99} {
				metrics[prefix+name] = 1000 * h.quantile(q)
			}
		}
	}
	return metrics
}

// ErrIdle is the error for a source that shows no traffic.
var ErrIdle = errors.New("no request ended")

// Describe turns the intervals of so many replicas into a recording, but for its source and duration.
func Describe(intervals []Interval, replicas int) (*workload.Recording, error) {
	sum, r := Sum(intervals), &workload.Recording{}
	if replicas > 1 {
		r.Replicas = replicas
	}
	if sum.Requests == 0 && !sum.CountsOnlyTokens() {
		return nil, ErrIdle
	}
	if sum.PrefixQueries > 0 {
		r.PrefixHitRate = new(workload.Significant(min(sum.PrefixHits/sum.PrefixQueries, 1)))
	}
	if sum.Requests == 0 {
		if sum.Seconds == 0 {
			return nil, errors.New("these metrics count tokens but no requests, so nothing can be told without the time that they cover; give --duration")
		}
		r.PromptTokenRate, r.OutputTokenRate = workload.Significant(sum.PromptTokens/sum.Seconds), workload.Significant(sum.OutputTokens/sum.Seconds)
		r.Notes = []string{"These metrics count tokens but no requests, so they cannot tell the lengths, the rate of requests, its peaks or burstiness, " +
			"or the prefix hits. The chat preset's lengths are sent, scaled to these rates of tokens. Record the server's log to get the real ones."}
		return r, nil
	}
	var prompts, outputs []Histogram
	for _, v := range intervals {
		prompts, outputs = append(prompts, v.Prompt), append(outputs, v.Output)
	}
	r.Requests, r.Prompt, r.Output = int(sum.Requests), lengthsOf(prompts), lengthsOf(outputs)
	if r.Prompt != nil && len(sum.Prompt.Buckets) == 0 {
		r.Notes = append(r.Notes, "These metrics have no histograms of lengths, so every request has the mean length.")
	}
	if sum.Seconds > 0 {
		r.Rate = rateOf(Slot{sum.Seconds, sum.Requests})
		describeArrivals(r, sum.Arrivals)
	}
	noteGaps(r)
	return r, nil
}

// rateOf keeps to the rates that a workload may have.
func rateOf(s Slot) float64 {
	return min(max(workload.Significant(s.Requests/s.Seconds), 0.0001), 100_000)
}

// noteGaps says what any recording may lack.
func noteGaps(r *workload.Recording) {
	const fewRequests = 100
	if r.Prompt == nil || r.Output == nil {
		r.Notes = append(r.Notes, "The source lacks the lengths of the "+map[bool]string{true: "prompts", false: "answers"}[r.Prompt == nil]+", so the chat preset's are sent.")
	}
	if r.PrefixHitRate == nil {
		r.Notes = append(r.Notes, "The source does not tell the prefix hits, so no two prompts share a prefix.")
	}
	if r.Requests < fewRequests {
		r.Notes = append(r.Notes, fmt.Sprintf("With only %d requests, the rate and the mean lengths may be off by %.0f%% or more.", r.Requests, 100/math.Sqrt(float64(cmp.Or(r.Requests, 1)))))
	}
}

func roundDuration(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Second)
}
