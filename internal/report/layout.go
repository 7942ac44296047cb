package report

import (
	"slices"

	"autotune/internal/record"
)

// loadRemarks says where the result was sent another load than the baseline, or one that cannot judge it.
func loadRemarks(s *record.Snapshot, best Best) (r remarks) {
	i := slices.IndexFunc(s.Trials, func(t record.Trial) bool {
		return t.State == record.OK && (t.Command == best.Command || len(t.Params) > 0 && t.Has(best.Params))
	})
	if i < 0 {
		return nil
	}
	if share := s.Trials[i].LoadShare; share > 0 {
		r.addf("This takes %.3g times the baseline's GPUs, and was sent %.3[1]g times its load. Its throughput and request rates are divided by %.3[1]g, so that they compare with the baseline's.", share)
	}
	for _, why := range s.Trials[i].Unjudged {
		r.addf("Warning: %s.", why)
	}
	return r
}
