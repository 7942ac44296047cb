package record

import "autotune/internal/workload"

// Requests counts the measured requests.
type Requests struct {
	Sent   int `json:"sent"`
	OK     int `json:"ok"`
	Failed int `json:"failed"`
}

// Interval holds the true percentile with 95% confidence, if the samples are independent. It assumes no distribution:
// its ends are two of the samples. An end that the samples cannot place is nil.
type Interval struct {
	Low     *float64 `json:"low,omitempty"`
	High    *float64 `json:"high,omitempty"`
	Samples int      `json:"samples"`
	// TooFew is set where there is no upper end: a p99 needs 368 samples, a p95 72, a p90 36 and a median 6.
	TooFew bool `json:"too_few,omitempty"`
}

// Curve is the shape of a timing's distribution, in a few hundred bytes.
type Curve struct {
	Samples int `json:"samples"`
	// Points are pairs of a percentile and its milliseconds, from the least sample to the greatest.
	Points [][2]float64 `json:"points"`
}

// Class is one preset's part of a mixture. Its rates are over the whole run, so they add up to the run's.
type Class struct {
	OK        int                 `json:"ok"`
	Failed    int                 `json:"failed"`
	Metrics   map[string]float64  `json:"metrics"`
	Intervals map[string]Interval `json:"intervals,omitempty"`
}

// Level is one rate that MaxRate tried.
type Level struct {
	Rate     float64 `json:"rate"`
	Requests int     `json:"requests"`
	Met      bool    `json:"met"`
}

// Client is the load generator's account of itself.
type Client struct {
	LateP99         float64 `json:"late_p99"`  // milliseconds from a request's scheduled time to its sending
	CPUShare        float64 `json:"cpu_share"` // of the cores that it may use
	PeakInFlight    int     `json:"peak_in_flight"`
	DescriptorLimit int     `json:"descriptor_limit,omitempty"`
	// Limited says that the times are partly the client's own. They must not be held against the server's configuration.
	Limited bool `json:"limited,omitempty"`
}

// Calibration is a workload with nothing left open.
type Calibration struct {
	Spec       workload.Spec `json:"spec"`
	Saturation float64       `json:"saturation,omitempty"` // requests/s; 0 if it was not searched for
	Notes      []string      `json:"notes,omitempty"`
	Hung       bool          `json:"hung,omitempty"`
	// Seconds is how long one load test is expected to take, or 0 if that is not known.
	Seconds float64 `json:"seconds,omitempty"`
	// Probes are the closed loops of the search for saturation.
	Probes []Probe `json:"probes,omitempty"`
	// NeededSeconds, if positive, says that nothing was measured, as a study would take this long and miss its deadline.
	NeededSeconds float64 `json:"needed_seconds,omitempty"`
}

// Probe is a short closed loop, on the requests of its round.
type Probe struct {
	Round    int                `json:"round"`
	Users    int                `json:"users"`
	Requests int                `json:"requests"`
	Metrics  map[string]float64 `json:"metrics"`
}

// GrowsWithLoad reports whether a metric is a rate of the whole server.
func GrowsWithLoad(metric string) bool {
	return metric == "throughput" || metric == "request-rate" || metric == "goodput" || metric == "max-rate"
}

// ScaleRates multiplies those metrics.
func ScaleRates(metrics map[string]float64, factor float64) {
	for name := range metrics {
		if GrowsWithLoad(name) {
			metrics[name] *= factor
		}
	}
}
