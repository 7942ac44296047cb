package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"autotune/search"
)

// A tableSpec is a problem's JSON file.
type tableSpec struct {
	Table  string
	Params map[string]struct {
		Values  []any
		Ordered bool
	}
	Metric, Direction string
	Default           map[string]any
	SLO               map[string]float64
}

func loadTables(folder, glob string) ([]family, error) {
	paths, err := filepath.Glob(filepath.Join(folder, glob+".json"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("no problem in %s matches %q", folder, glob)
	}
	var families []family
	for _, path := range paths {
		p, err := loadTable(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		families = append(families, family{stem(path), func(uint64) *problem { return p }})
	}
	return families, nil
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), ".json") }

func loadTable(path string) (*problem, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var spec tableSpec
	if err := json.Unmarshal(text, &spec); err != nil {
		return nil, err
	}
	rows, err := readRows(filepath.Join(filepath.Dir(path), cmp.Or(spec.Table, stem(path)+".csv")))
	if err != nil {
		return nil, err
	}

	table := map[string][]float64{}
	p := &problem{
		domain:   spec.domain(),
		maximize: spec.Direction == "max",
		metrics:  func(point search.Point) []float64 { return table[fmt.Sprint(point)] },
	}
	columns := []string{spec.Metric}
	for _, name := range slices.Sorted(maps.Keys(spec.SLO)) {
		columns, p.limits = append(columns, name), append(p.limits, spec.SLO[name])
	}
	var points []search.Point
	for _, row := range rows {
		if row["status"] != "ok" {
			continue
		}
		point, err := spec.point(p.domain, row)
		if err != nil {
			return nil, err
		}
		metrics := make([]float64, len(columns))
		for i, name := range columns {
			if metrics[i], err = strconv.ParseFloat(fmt.Sprint(row[name]), 64); err != nil {
				return nil, fmt.Errorf("column %s: %w", name, err)
			}
		}
		points, table[fmt.Sprint(point)] = append(points, point), metrics
	}
	if spec.Default != nil {
		if p.baseline, err = spec.point(p.domain, spec.Default); err != nil {
			return nil, fmt.Errorf("default: %w", err)
		}
	}
	if !p.solve(slices.Values(points)) {
		return nil, errors.New("no row meets the SLO")
	}
	return p, nil
}

func readRows(path string) ([]map[string]any, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return nil, err
	}
	var rows []map[string]any
	for i := 1; i < len(records); i++ {
		row := map[string]any{}
		for column, name := range records[0] {
			row[name] = records[i][column]
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// domain presents ordered numbers as a list, and anything else as choices.
func (spec tableSpec) domain() search.Domain {
	var domain search.Domain
	for _, name := range slices.Sorted(maps.Keys(spec.Params)) {
		param := spec.Params[name]
		d := search.Dimension{Name: name}
		for _, v := range param.Values {
			if number, ok := v.(float64); ok && param.Ordered {
				d.Values = append(d.Values, number)
			} else {
				d.Choices = len(param.Values)
			}
		}
		domain.Dimensions = append(domain.Dimensions, d)
	}
	return domain
}

func (spec tableSpec) point(domain search.Domain, row map[string]any) (search.Point, error) {
	var point search.Point
	for _, d := range domain.Dimensions {
		cell := fmt.Sprint(row[d.Name])
		number, err := strconv.ParseFloat(cell, 64)
		index := slices.IndexFunc(spec.Params[d.Name].Values, func(v any) bool { return v == cell || err == nil && v == number })
		switch {
		case index < 0:
			return nil, fmt.Errorf("%s is not a value of %s", cell, d.Name)
		case d.Choices > 0:
			point = append(point, float64(index))
		default:
			point = append(point, number)
		}
	}
	return point, nil
}
