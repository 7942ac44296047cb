package worker

import (
	"fmt"
	"slices"
	"strings"

	"autotune/internal/device"
	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// DescribeJobs says how many trials run at once.
func DescribeJobs(jobs int) string {
	if jobs == 1 {
		return "one trial at a time"
	}
	return fmt.Sprintf("up to %d trials at once", jobs)
}

// OverrideWarnings has a warning if the command chooses GPUs of the host, for a backend that overrides that choice.
func (h Host) OverrideWarnings(command spaces.Command) []string {
	if granted, isLimited := device.Limit(command, h.Machine.GPUs); isLimited && granted > 0 {
		return []string{fmt.Sprintf("the command chooses %d of the GPUs: trials use the workers' GPUs instead, and at most that many", granted)}
	}
	return nil
}

// Describe has a line for each host.
func (m *Machines) Describe(baseline Request) (lines, warnings []string) {
	if !m.options.Spread() {
		return nil, nil
	}
	capacity := m.Capacity(baseline)
	lines = []string{DescribeJobs(m.jobs)}
	for _, h := range m.hosts {
		lines = append(lines, m.describeHost(h, baseline, capacity.ByHost[h.Name]))
	}
	first := m.hosts[0]
	if m.options.GPUs != "" {
		warnings = first.OverrideWarnings(baseline.Command)
	}
	if count := len(capacity.Trial); warnings == nil && first.managed != nil && baseline.Engine != nil && baseline.Engine.TakesAllGPUs() && count < len(first.Machine.GPUs) {
		warnings = append(warnings, fmt.Sprintf("this server may use every visible GPU, and each trial sees %d (--gpus-per-trial): launch the winner with the same number", count))
	}
	if m.jobs > 1 && slices.ContainsFunc(m.hosts, func(h *machine) bool { return h.managed == nil && h.slots > 1 }) {
		warnings = append(warnings, "servers without GPUs of their own slow each other, so the search's measurements are noisy; confirmation runs alone")
	}
	if m.options.Jobs > m.jobs {
		warnings = append(warnings, fmt.Sprintf("--jobs is %d, but no two trials share a GPU, and there are %d", m.options.Jobs, m.jobs))
	}
	return lines, warnings
}

func (m *Machines) describeHost(h *machine, baseline Request, gpus []probe.GPU) string {
	line := h.Name
	var labels []string
	for _, gpu := range gpus {
		labels = append(labels, record.GPU{Index: gpu.Index, UUID: gpu.UUID}.Label())
	}
	if labels != nil {
		line += ": GPU " + strings.Join(labels, ",")
	}
	sample := &Allocation{Request: baseline, machine: h, GPUs: h.managed[:min(len(h.managed), 1)]}
	switch m.assignCores(sample, nil); {
	case min(h.slots, m.jobs) == 1:
		return line
	case sample.Cores == nil:
		return line + fmt.Sprintf("; trials share its %d cores, too few to divide", h.Machine.Host.Cores)
	case h.managed == nil:
		return line + fmt.Sprintf("; cores for each trial: %d", len(sample.Cores))
	}
	return line + fmt.Sprintf("; cores for each GPU: %d", len(sample.Cores))
}
