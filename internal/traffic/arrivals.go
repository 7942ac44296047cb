package traffic

import (
	"math"
	"time"

	"autotune/internal/workload"
)

// Slot is the requests that reached one replica in a short time.
type Slot struct {
	Seconds  float64 `json:"s"`
	Requests float64 `json:"n"`
}

func total(slots []Slot) (sum Slot) {
	for _, s := range slots {
		sum.Seconds, sum.Requests = sum.Seconds+s.Seconds, sum.Requests+s.Requests
	}
	return sum
}

// describeArrivals adds to a recording that has its rate the peak and the burstiness, or a note that it has none.
func describeArrivals(r *workload.Recording, slots []Slot) {
	const fewestWindows = 4
	replicas := float64(max(r.Replicas, 1)) // their slots take turns
	window := min(time.Minute, time.Duration(total(slots).Seconds/replicas/fewestWindows*float64(time.Second))).Round(time.Second)
	if len(slots) >= fewestWindows && window > 0 {
		r.PeakRate, r.PeakWindow = workload.Significant(max(peakRate(slots, replicas*window.Seconds()), r.Rate)), window
	}
	switch r.Burstiness = burstiness(slots); {
	case r.Burstiness > 0:
	case r.PeakRate > 0:
		r.Notes = append(r.Notes, "There were too few requests to tell the burstiness, so Poisson arrivals are sent.")
	default:
		r.Notes = append(r.Notes, "There were too few readings to tell the peaks and the burstiness, so Poisson arrivals are sent.")
	}
}

func peakRate(slots []Slot, seconds float64) (peak float64) {
	var window Slot
	first := 0
	for _, s := range slots {
		window.Seconds, window.Requests = window.Seconds+s.Seconds, window.Requests+s.Requests
		for ; window.Seconds-slots[first].Seconds >= seconds; first++ {
			window.Seconds, window.Requests = window.Seconds-slots[first].Seconds, window.Requests-slots[first].Requests
		}
		if window.Seconds >= seconds {
			peak = max(peak, window.Requests/window.Seconds)
		}
	}
	return peak
}

// burstiness estimates the coefficient of variation of the gaps between requests, or is 0 if there are too few.
//
// Its square is the variance of the counts over their mean, in bins that hold several requests. The variance is taken
// from the differences between neighbours, which a slow change of the rate does not enter.
func burstiness(slots []Slot) float64 {
	const wantedPerBin, wantedBins, leastPerBin, fewestBins = 20, 60, 4, 12
	sum := total(slots)
	if sum.Requests == 0 {
		return 0
	}
	perBin := max(min(wantedPerBin, sum.Requests/wantedBins), leastPerBin)
	var bin, last Slot
	var squares, expected, pairs float64
	for _, s := range slots {
		if bin = total([]Slot{bin, s}); bin.Seconds < perBin*sum.Seconds/sum.Requests {
			continue
		}
		if last.Seconds > 0 {
			// Poisson's variance of the difference of the rates is the rate times this scale.
			difference, scale := bin.Requests/bin.Seconds-last.Requests/last.Seconds, 1/bin.Seconds+1/last.Seconds
			squares += difference * difference / scale
			expected, pairs = expected+(bin.Requests+last.Requests)/(bin.Seconds+last.Seconds), pairs+1
		}
		bin, last = Slot{}, bin
	}
	if pairs < fewestBins || expected == 0 {
		return 0
	}
	dispersion := squares / expected
	if math.Abs(math.Log(dispersion)) < 2*math.Sqrt(3/pairs) { // within two standard errors of Poisson's
		return 1
	}
	return min(max(math.Round(10*math.Sqrt(dispersion))/10, 0.1), 5)
}
