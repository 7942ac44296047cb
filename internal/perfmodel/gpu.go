package perfmodel

import (
	"slices"
	"strings"
)

// GPU is a device's data sheet.
type GPU struct {
	Name       string
	MiB        float64 // as NVML reports it
	Capability float64
	// Bandwidth is the memory's, and Link that to another GPU in one direction, in GB/s.
	Bandwidth, Link float64
	// TFLOPS16 is the dense rate on 16-bit floats with 32-bit sums, and TFLOPS8 that on 8-bit floats, if it has them.
	TFLOPS16, TFLOPS8 float64
	// Guessed says that these figures are only where a calibration starts.
	Guessed bool
}

// Bytes is its memory.
func (g GPU) Bytes() uint64 { return uint64(g.MiB) << 20 }

// Of the names that begin alike, the usual one is first.
var gpus = []GPU{
	{"B300", 275040, 10.3, 8000, 900, 2250, 4500, false},
	{"B200", 183359, 10.0, 7700, 900, 2250, 4500, false},
	{"GB200", 189471, 10.0, 8000, 900, 2500, 5000, false},
	{"H200", 143771, 9.0, 4800, 450, 989, 1979, false},
	{"H200 NVL", 143771, 9.0, 4800, 64, 835, 1671, false},
	{"GH200", 97871, 9.0, 4000, 450, 989, 1979, false},
	{"H100", 81559, 9.0, 3350, 450, 989, 1979, false},
	{"H100 NVL", 95830, 9.0, 3900, 64, 835, 1671, false},
	{"H100 PCIe", 81559, 9.0, 2000, 64, 756, 1513, false},
	{"H800", 81559, 9.0, 3350, 200, 989, 1979, false},
	{"H20", 97871, 9.0, 4000, 450, 148, 296, false},
	{"A100", 81920, 8.0, 2039, 300, 312, 0, false},
	{"A100 PCIe", 81920, 8.0, 1935, 32, 312, 0, false},
	{"A100 40GB", 40960, 8.0, 1555, 300, 312, 0, false},
	{"A100 PCIe 40GB", 40960, 8.0, 1555, 32, 312, 0, false},
	{"A40", 46068, 8.6, 696, 32, 150, 0, false},
	{"A10", 23028, 8.6, 600, 32, 125, 0, false},
	{"A10G", 23028, 8.6, 600, 32, 70, 0, false},
	{"L40S", 46068, 8.9, 864, 32, 362, 733, false},
	{"L40", 46068, 8.9, 864, 32, 181, 362, false},
	{"L4", 23034, 8.9, 300, 32, 121, 242, false},
	{"T4", 15360, 7.5, 320, 16, 65, 0, false},
	{"RTX PRO 6000", 97887, 12.0, 1792, 64, 503, 1007, false},
	{"RTX PRO 6000 Server", 97887, 12.0, 1597, 64, 480, 960, false},
	{"RTX 6000 Ada", 49140, 8.9, 960, 32, 364, 728, false},
	{"RTX A6000", 49140, 8.6, 768, 32, 155, 0, false},
	{"RTX 5090", 32607, 12.0, 1792, 64, 210, 419, false},
	{"RTX 4090", 24564, 8.9, 1008, 32, 165, 330, false},
	{"RTX 3090", 24576, 8.6, 936, 32, 71, 0, false},
}

// The devices that have no data sheet here.
var (
	UnknownGPU = GPU{Name: "an unknown GPU", Bandwidth: 1000, Link: 32, TFLOPS16: 150, Guessed: true}
	CPU        = GPU{Name: "the CPU", Bandwidth: 30, Link: 10, TFLOPS16: 0.3, Guessed: true}
)

// GPUNames lists the GPUs that have a data sheet.
func GPUNames() (names []string) {
	for _, gpu := range gpus {
		names = append(names, gpu.Name)
	}
	return names
}

// lesserParts share a name with a GPU, but not its speed.
var lesserParts = []string{"MIG", "LAPTOP", "MAX"}

var joinedWords = strings.NewReplacer("RTX", "RTX ", "PRO", "PRO ", "ADA", " ADA")

func wordsOf(name string) []string {
	return strings.FieldsFunc(joinedWords.Replace(strings.ToUpper(name)), func(r rune) bool { return r == ' ' || r == '-' || r == '_' })
}

// FindGPU reads a name as people or NVML write it. The data sheet with the most of its words wins.
func FindGPU(name string) (found GPU, ok bool) {
	words, most := wordsOf(name), 0
	for _, gpu := range gpus {
		own := wordsOf(gpu.Name)
		if len(own) > most && !slices.ContainsFunc(own, func(word string) bool { return !slices.Contains(words, word) }) {
			found, most = gpu, len(own)
		}
	}
	if most == 0 || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(lesserParts, word) }) {
		return UnknownGPU, false
	}
	return found, true
}
