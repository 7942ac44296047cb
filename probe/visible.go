package probe

import (
	"slices"
	"strconv"
	"strings"
)

// Visible returns those of gpus, a Reader's full list, that CUDA shows a process
// with this value of CUDA_VISIBLE_DEVICES, in the order that the value gives.
//
// An entry is an index, or the start of exactly one GPU's or MIG instance's UUID.
// The list ends at the first entry that is neither. Unset means all; an empty
// value, or one that names a GPU twice, means none. Indices are taken in PCI bus
// order, which is CUDA's under CUDA_DEVICE_ORDER=PCI_BUS_ID. The slice is never nil.
func Visible(gpus []GPU, cudaVisibleDevices string, isSet bool) []GPU {
	visible := []GPU{}
	if !isSet {
		return append(visible, gpus...)
	}
	for entry := range strings.SplitSeq(cudaVisibleDevices, ",") {
		gpu, ok := resolve(gpus, strings.TrimSpace(entry))
		if !ok {
			break
		}
		if slices.ContainsFunc(visible, func(seen GPU) bool { return seen.UUID == gpu.UUID && seen.Index == gpu.Index }) {
			return []GPU{}
		}
		visible = append(visible, gpu)
	}
	return visible
}

func resolve(gpus []GPU, entry string) (GPU, bool) {
	switch {
	case strings.HasPrefix(entry, "GPU-"):
		return withPrefix(gpus, entry)
	case strings.HasPrefix(entry, "MIG-GPU-"):
		// The old spelling, MIG-GPU-<uuid>/<gi>/<ci>, has no UUID but the parent's.
		parent, _, _ := strings.Cut(strings.TrimPrefix(entry, "MIG-"), "/")
		return withPrefix(gpus, parent)
	case strings.HasPrefix(entry, "MIG-"):
		var instances []GPU
		for _, gpu := range gpus {
			instances = append(instances, gpu.MIGInstances...)
		}
		return withPrefix(instances, entry)
	}
	// CUDA numbers only the GPUs that it may open, so this is a position and not NVML's index.
	position, err := strconv.Atoi(entry)
	if err != nil || position < 0 || position >= len(gpus) {
		return GPU{}, false
	}
	return gpus[position], true
}

func withPrefix(gpus []GPU, prefix string) (match GPU, unique bool) {
	matches := 0
	for _, gpu := range gpus {
		if strings.HasPrefix(gpu.UUID, prefix) {
			match = gpu
			matches++
		}
	}
	return match, matches == 1
}
