package worker

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/engine"
	"autotune/internal/trial"
	"autotune/probe"
	"autotune/spaces"
)

// ChooseGPUs reads --gpus for one machine. Numbers count as CUDA's do, within its CUDA_VISIBLE_DEVICES.
func ChooseGPUs(list string, m trial.Machine) ([]probe.GPU, error) {
	var visible []probe.GPU
	for _, gpu := range engine.VisibleGPUs(spaces.Command{}, m.Environ, m.GPUs) {
		if visible = append(visible, gpu.MIGInstances...); len(gpu.MIGInstances) == 0 {
			visible = append(visible, gpu)
		}
	}
	within := ""
	if devices, isSet := (spaces.Command{Env: m.Environ}).Getenv(engine.DevicesVariable); isSet {
		within = fmt.Sprintf(" within %s=%s", engine.DevicesVariable, devices)
	}
	if len(visible) == 0 {
		return nil, refusef("--gpus needs GPUs that NVML can see: %s", cmp.Or(m.Notice, "there is none"+within))
	}
	if isAll(list) {
		return visible, nil
	}
	var chosen []probe.GPU
	for entry := range strings.SplitSeq(list, ",") {
		found := gpusNamed(strings.TrimSpace(entry), visible)
		if len(found) == 0 {
			return nil, refusef("--gpus: %q names no GPU; give all, or numbers from 0 to %d%s, or UUIDs", entry, len(visible)-1, within)
		}
		for _, gpu := range found {
			if slices.ContainsFunc(chosen, sameAs(gpu.UUID)) {
				return nil, refusef("--gpus names %s twice", gpu.UUID)
			}
			chosen = append(chosen, gpu)
		}
	}
	return chosen, nil
}

func isAll(list string) bool { return strings.EqualFold(strings.TrimSpace(list), "all") }

// gpusNamed reads a number, a range of numbers, or the start of one UUID.
func gpusNamed(entry string, visible []probe.GPU) []probe.GPU {
	from, to, isRange := strings.Cut(entry, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.Atoi(from)
	if last, err := strconv.Atoi(to); err == nil && firstErr == nil {
		if first > last || last >= len(visible) {
			return nil
		}
		return visible[first : last+1]
	}
	matches := slices.DeleteFunc(slices.Clone(visible), func(gpu probe.GPU) bool { return !strings.HasPrefix(strings.ToLower(gpu.UUID), strings.ToLower(entry)) })
	if len(matches) != 1 || !isRange {
		return nil
	}
	return matches
}

func sameAs(uuid string) func(probe.GPU) bool {
	return func(gpu probe.GPU) bool { return gpu.UUID == uuid }
}

// alike allows for the little memory that drivers and ECC settings keep back.
func alike(a, b probe.GPU) bool {
	if a.MemoryTotalBytes == nil || b.MemoryTotalBytes == nil {
		return a.Name == b.Name
	}
	return a.Name == b.Name && math.Abs(float64(*a.MemoryTotalBytes)/float64(*b.MemoryTotalBytes)-1) < 0.1
}

func kindOf(gpu probe.GPU) string {
	if gpu.MemoryTotalBytes == nil {
		return gpu.Name
	}
	return fmt.Sprintf("%s (%s)", gpu.Name, humanize.IBytes(*gpu.MemoryTotalBytes))
}

func kindsOf(gpus []probe.GPU) string {
	var kinds []string
	for _, gpu := range gpus {
		if !slices.Contains(kinds, kindOf(gpu)) {
			kinds = append(kinds, kindOf(gpu))
		}
	}
	return cmp.Or(strings.Join(kinds, " and "), "no GPU")
}

// IsShared reports whether somebody holds memory on a GPU.
func IsShared(gpu probe.GPU) bool {
	const idleBytes = 1 << 30 // a driver and a display take less
	return gpu.MemoryUsedBytes != nil && *gpu.MemoryUsedBytes > idleBytes
}

// blocks lists the sets of so many GPUs that a trial may get. They are aligned, as NVLink pairs and PCIe switches
// are, so that trials of one width are wired alike. The last may overlap, so that every GPU is in one.
func blocks(gpus []probe.GPU, width int) (sets [][]probe.GPU) {
	if width == 0 {
		return [][]probe.GPU{nil}
	}
	for start := 0; start < len(gpus) && width <= len(gpus); start += width {
		sets = append(sets, gpus[min(start, len(gpus)-width):][:width])
	}
	return sets
}
