package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// export writes each seed's problem as a table, so that searchbench.py can run other tuners on it.
func export(folder string, families []family, s settings) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, f := range families {
		for seed := s.firstSeed; seed < s.firstSeed+s.seeds; seed++ {
			if err := writeTable(filepath.Join(folder, fmt.Sprint(f.name, "_", seed)), f.problem(uint64(seed)), seed); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeTable writes stem.json and stem.csv, for a problem that is minimised and has no limits.
func writeTable(stem string, p *problem, seed int) error {
	params, baseline := map[string]any{}, map[string]float64{}
	var rows strings.Builder
	for i, d := range p.domain.Dimensions {
		name := fmt.Sprintf("p%02d", i)
		params[name], baseline[name] = map[string]any{"values": levels(d), "ordered": d.Choices == 0}, p.baseline[i]
		rows.WriteString(name + ",")
	}
	rows.WriteString("status,time\n")
	for point := range allPoints(p.domain) {
		if m := p.metrics(point); m != nil {
			for _, x := range point {
				fmt.Fprint(&rows, x, ",")
			}
			fmt.Fprint(&rows, "ok,", m[0], "\n")
		}
	}
	spec, err := json.Marshal(map[string]any{"params": params, "default": baseline, "metric": "time", "direction": "min", "seed": seed})
	if err != nil {
		return err
	}
	if err := os.WriteFile(stem+".json", spec, 0o644); err != nil {
		return err
	}
	return os.WriteFile(stem+".csv", []byte(rows.String()), 0o644)
}
