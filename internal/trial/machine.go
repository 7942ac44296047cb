package trial

import (
	"context"
	"os"

	"autotune/probe"
)

// Machine is what a controller must know of a place to run trials in. It holds an environment, so it is not stored.
type Machine struct {
	Host    probe.Host  `json:"host"`
	GPUs    []probe.GPU `json:"gpus"`    // all that NVML shows
	Notice  string      `json:"notice"`  // why there are none, or fewer readings
	Metered []string    `json:"metered"` // the UUIDs of those that count their energy
	// Cores lists those that trials may use. The threads of one core are neighbours, and so are the cores of a socket.
	Cores   []int    `json:"cores"`
	Environ []string `json:"environ"`
}

// Describe reads this machine.
func Describe(ctx context.Context) Machine {
	reader := probe.Open()
	defer reader.Close()
	m := Machine{Host: probe.ReadHost(ctx), GPUs: reader.GPUs(), Notice: reader.Notice(), Cores: allowedCores(), Environ: os.Environ()}
	for _, gpu := range m.GPUs {
		if reader.CountsEnergy(gpu.UUID) {
			m.Metered = append(m.Metered, gpu.UUID)
		}
	}
	return m
}
