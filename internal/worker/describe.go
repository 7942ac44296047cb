package worker

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
)

// Describe says where trials will run, in lines for the plan. It has none for one trial at a time on this machine.
func (p *Pool) Describe(baseline Request) (lines []string) {
	if !p.options.Spread() {
		return nil
	}
	atOnce := fmt.Sprintf("up to %d trials at once", p.jobs)
	if p.jobs == 1 {
		atOnce = "one trial at a time"
	}
	if p.cluster != nil {
		secrets := p.options.Secrets()
		shown := secrets.Hide(secrets.Masker(os.Environ()).Replace(*p.options.Slurm))
		return []string{atOnce + ", each as " + strings.TrimSpace("srun "+engine.Printable(shown))}
	}
	lines = []string{atOnce}
	inUse := p.InUse(baseline)
	for _, h := range p.hosts {
		line := h.Name
		var indices []string
		for _, gpu := range inUse[h.Name] {
			indices = append(indices, record.GPU{Index: gpu.Index, UUID: gpu.UUID}.Label())
		}
		if indices != nil {
			line += ": GPU " + strings.Join(indices, ",")
		}
		place := &Allocation{want: baseline, host: h, gpus: h.dealt[:min(len(h.dealt), 1)]}
		switch p.giveCores(place); {
		case min(h.lanes, p.jobs) == 1:
		case place.cores == nil:
			line += fmt.Sprintf("; trials share its %d cores, too few to divide", h.Machine.Host.Cores)
		case h.dealt == nil:
			line += fmt.Sprintf("; cores for each trial: %d", len(place.cores))
		default:
			line += fmt.Sprintf("; cores for each GPU: %d", len(place.cores))
		}
		lines = append(lines, line)
	}
	return lines
}

// Warnings are what a user should know before trusting trials that run this way.
func (p *Pool) Warnings(baseline Request) (warnings []string) {
	first, server := p.hosts[0], baseline.Engine
	if server == nil {
		return nil
	}
	if granted, isLimited := engine.GPUsGranted(baseline.Command, first.Machine.GPUs); isLimited && granted > 0 && (p.options.GPUs != "" || p.cluster != nil) {
		warnings = append(warnings, fmt.Sprintf("the command chooses %d of the GPUs: trials run on the workers' instead, and on no more than that", granted))
	} else if count := len(p.GPUsFor(baseline)); first.dealt != nil && server.TakesAllGPUs() && count < len(first.Machine.GPUs) {
		warnings = append(warnings, fmt.Sprintf("this server may spread over every GPU that it sees, and a trial's sees %d (--gpus-per-trial): launch the winner with as many", count))
	}
	if p.cluster != nil && first.Machine.Host.Cores < leastServerCores {
		warnings = append(warnings, fmt.Sprintf("the server and the load generator share a job's cores, and it has %d: ask for more with --cpus-per-task", first.Machine.Host.Cores))
	}
	if p.jobs > 1 && slices.ContainsFunc(p.hosts, func(h *host) bool { return p.cluster == nil && h.dealt == nil && h.lanes > 1 }) {
		warnings = append(warnings, "servers without GPUs of their own slow each other, so the search's readings are rough; confirmation runs alone")
	}
	if p.options.Jobs > p.jobs {
		warnings = append(warnings, fmt.Sprintf("--jobs is %d, but no two trials share a GPU, and there are %d", p.options.Jobs, p.jobs))
	}
	return warnings
}
