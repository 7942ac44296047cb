package main

import (
	"math"
	"testing"
)

func TestATableIsScoredAsSearchbenchScoresIt(t *testing.T) {
	// searchbench.py gives the defaults these gaps. Two of them break their SLO.
	want := map[string]float64{"sim_chat_throughput": 1, "sim_chat_ttft": 0.9, "sim_rag_ttft": 1}
	families, err := loadTables("tables", "*")
	if err != nil || len(families) != len(want) {
		t.Fatalf("%d problems, %v", len(families), err)
	}
	for _, f := range families {
		p := f.problem(1)
		if got := p.gap(p.baseline); math.Abs(got-want[f.name]) > 0.005 {
			t.Errorf("%s: the default's gap is %v, want %v", f.name, got, want[f.name])
		}
	}
}

func TestEveryGeneratedProblemCanBeStudied(t *testing.T) {
	families, err := syntheticFamilies(smallGenerators, "*")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range families {
		p := f.problem(1)
		o, err := runStudy(p, 1, settings{sampler: "gp", checkpoints: []int{1, 25}, atOnce: 2})
		if err != nil || o.launches != 25 || o.gaps[1] >= o.gaps[0] {
			t.Errorf("%s: %+v, %v", f.name, o, err)
		}
	}
}
