package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/probe"
)

// Machine is the GPUs and the host, as the tuner sees them.
type Machine struct {
	GPUs   []probe.GPU `json:"gpus"`
	Host   probe.Host  `json:"host"`
	Driver string      `json:"driver,omitempty"`
	Notice string      `json:"notice,omitempty"`
}

// WriteMachine writes the GPUs and the host for people.
func WriteMachine(w io.Writer, m Machine) {
	host := m.Host
	lines := [][2]string{
		{"Host", fmt.Sprintf("%s (%s/%s)", host.Hostname, host.OS, host.Arch)},
		{"CPU", strings.TrimPrefix(fmt.Sprintf("%s, %d cores", host.CPUModel, host.Cores), ", ")},
		{"Memory", fmt.Sprintf("%s, %s available", humanize.IBytes(host.MemoryTotalBytes), humanize.IBytes(host.MemoryAvailableBytes))},
		{"Driver", m.Driver},
	}
	if len(m.GPUs) == 0 {
		lines = append(lines, [2]string{"GPUs", "none"})
	}
	WriteLabelled(w, append(lines, [2]string{"Notice", m.Notice}))
	if len(m.GPUs) == 0 {
		return
	}
	t := newTable(table.Row{"GPU", "name", "memory used", "of", "busy", "power", "processes", "throttling", "UUID"}, 1, 3, 4, 5, 6, 7)
	for _, whole := range m.GPUs {
		for _, gpu := range append([]probe.GPU{whole}, whole.MIGInstances...) {
			t.AppendRow(table.Row{
				gpu.Index, gpu.Name, optional(gpu.MemoryUsedBytes, humanize.IBytes), optional(gpu.MemoryTotalBytes, humanize.IBytes),
				optional(gpu.Utilization, withUnit("%")), optional(gpu.PowerWatts, withUnit(" W")), len(gpu.Processes), strings.Join(gpu.Throttling, ", "), gpu.UUID,
			})
		}
	}
	fmt.Fprintf(w, "\n%s\n", t.Render())
}

func optional[T any](reading *T, format func(T) string) string {
	if reading == nil {
		return "-"
	}
	return format(*reading)
}

func withUnit(unit string) func(float64) string {
	return func(value float64) string { return fmt.Sprintf("%.0f%s", value, unit) }
}
