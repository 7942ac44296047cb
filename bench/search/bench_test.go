package main

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"testing"

	"autotune/search"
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

func TestMostCombinationsOfAWideProblemCrash(t *testing.T) {
	families, err := syntheticFamilies(wideGenerators, "*")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range families {
		p := f.problem(1)
		share := crashingShare(rand.New(rand.NewPCG(1, 1)), p.domain, func(x search.Point) bool { return p.metrics(x) == nil })
		if len(p.domain.Dimensions) != 10 || share < minCrashing-0.05 || share > maxCrashing+0.05 {
			t.Errorf("%s: %d parameters, and %.2f of the combinations crash", f.name, len(p.domain.Dimensions), share)
		}
	}
}

func TestAnExportedProblemIsTheSameProblem(t *testing.T) {
	families, err := syntheticFamilies(wideGenerators, "matmul")
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	if err := export(folder, families, settings{firstSeed: 3, seeds: 1}); err != nil {
		t.Fatal(err)
	}
	read, err := loadTable(filepath.Join(folder, "matmul_3.json"))
	if err != nil {
		t.Fatal(err)
	}
	s := settings{sampler: "random", checkpoints: []int{1, 10, 40}, atOnce: 1}
	want, _ := runStudy(families[0].problem(3), 1, s)
	if got, err := runStudy(read, 1, s); err != nil || got.crashes == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v from the table, %+v from the generator, %v", got, want, err)
	}
}
