package traffic

import (
	"math"
	"time"

	"autotune/internal/workload"
)

// slot is the requests that reached one replica in a short time.
type slot struct{ seconds, requests float64 }

func total(slots []slot) (sum slot) {
	for _, s := range slots {
		sum.seconds, sum.requests = sum.seconds+s.seconds, sum.requests+s.requests
	}
	return sum
}

// describeArrivals adds to a recording that has its rate the peak and the burstiness, or a note that it has none.
func describeArrivals(r *workload.Recording, slots []slot) {
	const fewestWindows = 4
	window := min(time.Minute, time.Duration(total(slots).seconds/fewestWindows*float64(time.Second))).Round(time.Second)
	if len(slots) >= fewestWindows && window > 0 {
		r.PeakRate, r.PeakWindow = workload.Significant(max(peakRate(slots, window.Seconds()), r.Rate)), window
	}
	switch r.Burstiness = burstiness(slots); {
	case r.Burstiness > 0:
	case r.PeakRate > 0:
		r.Notes = append(r.Notes, "There were too few requests to tell the burstiness, so Poisson arrivals are sent.")
	default:
		r.Notes = append(r.Notes, "There were too few readings to tell the peaks and the burstiness, so Poisson arrivals are sent.")
	}
}

func peakRate(slots []slot, seconds float64) (peak float64) {
	var window slot
	first := 0
	for _, s := range slots {
		window.seconds, window.requests = window.seconds+s.seconds, window.requests+s.requests
		for ; window.seconds-slots[first].seconds >= seconds; first++ {
			window.seconds, window.requests = window.seconds-slots[first].seconds, window.requests-slots[first].requests
		}
		if window.seconds >= seconds {
			peak = max(peak, window.requests/window.seconds)
		}
	}
	return peak
}

// burstiness estimates the coefficient of variation of the gaps between requests, or is 0 if there are too few.
//
// Its square is the variance of the counts over their mean, in bins that hold several requests. The variance is taken
// from the differences between neighbours, which a slow change of the rate does not enter.
func burstiness(slots []slot) float64 {
	const wantedPerBin, wantedBins, leastPerBin, fewestBins = 20, 60, 4, 12
	sum := total(slots)
	if sum.requests == 0 {
		return 0
	}
	perBin := max(min(wantedPerBin, sum.requests/wantedBins), leastPerBin)
	var bin, last slot
	var squares, expected, pairs float64
	for _, s := range slots {
		if bin = total([]slot{bin, s}); bin.seconds < perBin*sum.seconds/sum.requests {
			continue
		}
		if last.seconds > 0 {
			// Poisson's variance of the difference of the rates is the rate times this scale.
			scale := 1/bin.seconds + 1/last.seconds
			squares += math.Pow(bin.requests/bin.seconds-last.requests/last.seconds, 2) / scale
			expected, pairs = expected+(bin.requests+last.requests)/(bin.seconds+last.seconds), pairs+1
		}
		bin, last = slot{}, bin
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
