package bias

import (
	"cmp"
	"math"
	"math/rand/v2"
	"testing"
)

// study has six settings that move the time by a factor of about three, with an interaction, and 5% noise.
func study(seed uint64, trials, workers int, slowness map[int]float64) Data {
	random := rand.New(rand.NewPCG(seed, 1))
	data := Data{Unordered: []bool{false, false, false, false, true, true}, Objective: "time"}
	for i := range trials {
		x := []float64{random.Float64(), math.Exp2(float64(random.IntN(6))), random.Float64(), float64(random.IntN(4)), float64(random.IntN(2)), float64(random.IntN(3))}
		truth := 2*(x[0]-0.6)*(x[0]-0.6) + 0.08*math.Log2(x[1]) + 0.2*x[4]*x[2] + 0.05*x[5]
		time := 100 * math.Exp(truth+0.05*random.NormFloat64()+math.Log1p(slowness[i%workers]))
		data.Samples = append(data.Samples, Sample{Settings: x, Workers: []int{i % workers}, Readings: map[string]float64{"time": time, "speed": 1 / time, "cost": 1 + x[4], "errors": 0}})
	}
	return data
}

func TestEqualWorkersAreSeldomAccused(t *testing.T) {
	const studies = 200
	accused := 0
	for seed := range uint64(studies) {
		data := study(seed, 40, 4, nil)
		for all, n := data.Samples, 1; n <= len(all); n++ { // as a study asks after each trial
			if data.Samples = all[:n]; len(Find(data)) > 0 {
				accused++
				break
			}
		}
	}
	if t.Logf("accused in %d of %d", accused, studies); accused > studies*5/100 {
		t.Fail()
	}
}

func TestSlowWorkerIsFoundAndSized(t *testing.T) {
	const studies = 200
	found := 0
	for seed := range uint64(studies) {
		slow := Find(study(seed, 40, 4, map[int]float64{2: 0.25}))
		if len(slow) == 1 && slow[0].Worker == 2 && slow[0].Samples == 10 && math.Abs(slow[0].Factors["time"]-1.25) < 0.1 {
			found++
			if factors := slow[0].Factors; math.Abs(factors["speed"]*factors["time"]-1) > 1e-9 || math.Abs(math.Log(cmp.Or(factors["cost"], 1))) > 0.05 {
				t.Errorf("seed %d: %v", seed, factors)
			}
		}
	}
	if t.Logf("found in %d of %d", found, studies); found < studies*90/100 {
		t.Fail()
	}
}

func TestSeveralSlowWorkersAndEitherDirection(t *testing.T) {
	data := study(1, 80, 8, map[int]float64{1: 1, 6: 0.4})
	for _, maximize := range []bool{false, true} {
		if data.Maximize = maximize; maximize {
			data.Objective = "speed"
		}
		if slow := Find(data); len(slow) != 2 || slow[0].Worker != 1 || slow[1].Worker != 6 {
			t.Errorf("%s: %+v", data.Objective, slow)
		}
	}
}

func TestReadingsThatNeverDifferAccuseNobody(t *testing.T) {
	data := study(1, 20, 2, nil)
	for i := range data.Samples {
		data.Samples[i].Readings["time"], data.Samples[i].Settings[0] = 7, math.NaN()
	}
	if slow := Find(data); slow != nil {
		t.Errorf("%+v", slow)
	}
}
