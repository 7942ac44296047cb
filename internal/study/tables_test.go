package study

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/objectives"
)

// A servingTable is a problem of bench/search/servingbench.py.
type servingTable struct {
	Table, Metric, Direction string
	Params                   map[string]struct{ Values []any }
	Default                  map[string]any
	SLO                      map[string]float64
	Server                   struct {
		Model    string
		Context  int `json:"max-model-len"`
		Workload map[string]any
	}

	header []string
	rows   map[string]objectives.Metrics // by the values of the parameters
}

func readServingTable(b *testing.B, path string) (t servingTable) {
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &t) != nil {
		b.Fatal(path, err)
	}
	folder := filepath.Dir(path)
	t.Server.Model, t.Server.Workload["file"] = filepath.Join(folder, "..", "models", t.Server.Model), filepath.Join(folder, fmt.Sprint(t.Server.Workload["file"]))
	text, _ = os.ReadFile(filepath.Join(folder, t.Table))
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil || len(rows) == 0 {
		b.Fatal(t.Table, err)
	}
	t.header, t.rows = rows[0], map[string]objectives.Metrics{}
	for _, row := range slices.DeleteFunc(rows[1:], func(row []string) bool { return row[len(t.Params)] != "ok" }) {
		metrics := objectives.Metrics{}
		for i := len(t.Params) + 1; i < len(row); i++ {
			metrics[t.header[i]], _ = strconv.ParseFloat(row[i], 64)
		}
		t.rows[strings.Join(row[:len(t.Params)], ",")] = metrics
	}
	return t
}

func (t servingTable) row(trial *record.Trial) objectives.Metrics {
	var values []string
	for _, name := range t.header[:len(t.Params)] {
		values = append(values, trial.Params[name].String())
	}
	return t.rows[strings.Join(values, ",")]
}

// merit is higher for a better row, and 0 for one that is past a limit by more than the tolerance.
func (t servingTable) merit(row objectives.Metrics, tolerance float64) float64 {
	for metric, limit := range t.SLO {
		if row[metric] > limit*tolerance {
			return 0
		}
	}
	return math.Pow(row[t.Metric], map[string]float64{"min": -1, "max": 1}[t.Direction])
}

// gaps runs a study, and scores what it would have recommended after each number of launches.
func (t servingTable) gaps(b *testing.B, options plan.Options, after []int) (gaps []float64) {
	params, slos, optimum := map[string]any{}, []string{}, 0.0
	for name, param := range t.Params {
		params[name] = map[string]any{"values": param.Values, "default": t.Default[name]}
	}
	for metric, limit := range t.SLO {
		slos = append(slos, fmt.Sprint(metric, " <= ", limit))
	}
	for _, row := range t.rows {
		optimum = max(optimum, t.merit(row, 1))
	}
	flow := func(value any) []byte { text, _ := json.Marshal(value); return text }
	space := fmt.Sprintf("command: vllm serve %s --max-model-len %d --no-enable-prefix-caching\nparams: %s\nworkload: %s\nobjective: %s\nslo: %s\nguard-rails: false",
		t.Server.Model, t.Server.Context, flow(params), flow(t.Server.Workload), t.Metric, flow(slos))
	rng := rand.New(rand.NewPCG(*options.Seed, 0))
	options.Trials = slices.Max(after)
	h, err := simulate(b, space, options, plantest.Host("here", func(spec trial.Spec) (result trial.Result, _ error) {
		row := t.row(&record.Trial{Params: spec.Params})
		if result.Metrics = (objectives.Metrics{}); row == nil {
			return trial.Result{Reading: record.Reading{Failure: &record.Failure{Code: record.Crashed}}}, nil
		}
		for _, metric := range t.header[len(t.Params)+1:] {
			result.Metrics[metric] = row[metric] * math.Exp(0.05*rng.NormFloat64())
		}
		return result, nil
	}))
	if err != nil {
		b.Fatal(err)
	}
	all := h.Trials
	for _, launches := range after {
		h.Trials = all[:min(launches, len(all))]
		if h.decide(); h.Study.Outcome.Feasible {
			gaps = append(gaps, max(1-t.merit(t.row(h.Trial(h.Study.Outcome.Best)), 1.05)/optimum, 0))
		} else {
			gaps = append(gaps, 1)
		}
	}
	return gaps
}

// BenchmarkMisledSearch is servingbench.py with a model that is told something false. Each iteration is a seed.
func BenchmarkMisledSearch(b *testing.B) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("AUTOTUNE_DATA"), "serving", "*.json"))
	if paths == nil {
		b.Skip("AUTOTUNE_DATA has no serving tables")
	}
	for _, told := range []string{"nothing", "another-workload", "an-idle-workload", "L40S"} {
		b.Run(told, func(b *testing.B) {
			after, totals, seed := []int{15, 30}, make([]float64, 2), uint64(0)
			for b.Loop() {
				seed++
				for i, path := range paths {
					t, options := readServingTable(b, path), on("H100")
					switch options.Seed = &seed; told {
					case "nothing":
						options.NoPrediction = true
					case "another-workload":
						t.Server.Workload = readServingTable(b, paths[(i+2)%len(paths)]).Server.Workload
					case "an-idle-workload":
						t.Server.Workload = map[string]any{"preset": "chat", "rate": 1, "requests": 100}
					default:
						options.AssumedGPUName = told
					}
					for n, gap := range t.gaps(b, options, after) {
						totals[n] += gap
					}
				}
			}
			for n, launches := range after {
				b.ReportMetric(100*totals[n]/float64(int(seed)*len(paths)), fmt.Sprintf("%%gap@%d", launches))
			}
		})
	}
}
