package device

import (
	"strconv"

	"autotune/probe"
)

// The compute capabilities that FP8 needs. It is native from Ada on. Some kernels convert it from Turing on, and
// most convert e5m2 from Ampere on.
const NativeFP8, ConvertedE5M2, ConvertedFP8 = 8.9, 8.0, 7.5

// Capability is the first GPU's compute capability, or 0 if it is not known.
func Capability(gpus []probe.GPU) float64 {
	if len(gpus) == 0 {
		return 0
	}
	capability, _ := strconv.ParseFloat(gpus[0].ComputeCapability, 64)
	return capability
}
