package worker

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/device"
	"autotune/probe"
	"autotune/spaces"
)

// chooseGPUs reads --gpus for one machine. Numbers count as CUDA's do, within its CUDA_VISIBLE_DEVICES.
func chooseGPUs(list string, h Host) ([]probe.GPU, error) {
	var visible []probe.GPU
	devices, isSet := spaces.Command{Env: h.Machine.Environ}.Getenv(device.VisibleVariable)
	for _, gpu := range probe.Visible(h.Machine.GPUs, devices, isSet) {
		if visible = append(visible, gpu.MIGInstances...); len(gpu.MIGInstances) == 0 {
			visible = append(visible, gpu)
		}
	}
	within := ""
	if isSet {
		within = fmt.Sprintf(" within %s=%s", device.VisibleVariable, devices)
	}
	if len(visible) == 0 {
		return nil, Refusef("--gpus needs GPUs that NVML can see: %s", cmp.Or(h.Machine.Notice, "there is none"+within))
	}
	if isAll(list) {
		return visible, nil
	}
	var chosen []probe.GPU
	for entry := range strings.SplitSeq(list, ",") {
		found := gpusNamed(strings.TrimSpace(entry), visible)
		if len(found) == 0 {
			return nil, Refusef("--gpus: %q is not a GPU; give all, or numbers from 0 to %d%s, or UUIDs", entry, len(visible)-1, within)
		}
		for _, gpu := range found {
			if slices.ContainsFunc(chosen, hasUUID(gpu.UUID)) {
				return nil, Refusef("--gpus lists %s twice", gpu.UUID)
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

func hasUUID(uuid string) func(probe.GPU) bool {
	return func(gpu probe.GPU) bool { return gpu.UUID == uuid }
}

// AllSameModel reports whether every GPU is of the reference's model.
func AllSameModel(gpus []probe.GPU, reference probe.GPU) bool {
	return !slices.ContainsFunc(gpus, func(gpu probe.GPU) bool { return !sameModel(gpu, reference) })
}

// sameModel allows for the little memory that drivers and ECC settings keep back.
func sameModel(a, b probe.GPU) bool {
	if a.MemoryTotalBytes == nil || b.MemoryTotalBytes == nil {
		return a.Name == b.Name
	}
	return a.Name == b.Name && math.Abs(float64(*a.MemoryTotalBytes)/float64(*b.MemoryTotalBytes)-1) < 0.1
}

// Models names the distinct models among some GPUs, each with its memory.
func Models(gpus ...probe.GPU) string {
	var models []string
	for _, gpu := range gpus {
		model := gpu.Name
		if gpu.MemoryTotalBytes != nil {
			model += " (" + humanize.IBytes(*gpu.MemoryTotalBytes) + ")"
		}
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return cmp.Or(strings.Join(models, " and "), "no GPU")
}

// LimitGPUs lowers a number of the host's GPUs to as many as the command lets its server see.
func (h Host) LimitGPUs(command spaces.Command, count int) int {
	if granted, isLimited := device.Limit(command, h.Machine.GPUs); isLimited {
		return min(granted, count)
	}
	return count
}
