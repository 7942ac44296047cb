package loadgen

import (
	"encoding/json"
	"math"
	"testing"
)

func TestCurvesFollowTheSamplesAndStaySmall(t *testing.T) {
	var tally tally
	for i := range 100_001 {
		tally.latency.add(1000 + float64(i)/100) // so percentile p is 1000 + 10p
	}
	curves := tally.curves()
	curve := curves["latency"]
	if len(curves) != 1 || curve.Samples != 100_001 {
		t.Fatalf("want one curve of 100,001 samples, got %v", curves)
	}
	if first, last := curve.Points[0], curve.Points[len(curve.Points)-1]; first[0] != 0 || last[0] != 100 {
		t.Errorf("the curve runs from %v to %v", first, last)
	}
	for _, point := range curve.Points {
		if want := 1000 + 10*point[0]; math.Abs(point[1]/want-1) > 0.001 {
			t.Errorf("p%g is %g, want %g", point[0], point[1], want)
		}
	}
	if encoded, _ := json.Marshal(curve); len(encoded) > 300 {
		t.Errorf("a curve takes %d bytes", len(encoded))
	}
}
