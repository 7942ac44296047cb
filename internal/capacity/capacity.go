// Package capacity says how much load a server carries within its SLOs, and what a target load then costs.
//
// It is arithmetic on a curve, which may be measured or predicted. It assumes that replicas share the load evenly and
// do not slow each other, and it adds no headroom.
package capacity

import (
	"math"

	"autotune/objectives"
)

// Demand is what the user wants to serve. A zero field was not given.
type Demand struct {
	TargetRate float64 `json:"target_rate,omitempty"` // requests a second
	GPUPrice   float64 `json:"gpu_price,omitempty"`   // of one GPU for an hour
}

// Capacity is what one replica carries, and what a demand takes. A replica is one launch of the command.
type Capacity struct {
	// MaxRate is one replica's requests a second, or 0 where no rate met the SLOs.
	MaxRate float64 `json:"max_rate"`
	// AtLeast says that the curve's highest rate still met them.
	AtLeast  bool `json:"at_least,omitempty"`
	Replicas int  `json:"replicas,omitempty"`
	GPUs     int  `json:"gpus,omitempty"`
	// CostPerMillionTokens is of output tokens: at the target rate or, without one, at MaxRate.
	CostPerMillionTokens float64 `json:"cost_per_million_tokens,omitempty"`
	CostPerHour          float64 `json:"cost_per_hour,omitempty"`
	Demand
}

// Of sizes a deployment from the curve of one replica, which has so many GPUs.
func Of(curve Curve, slos []objectives.SLO, gpus int, demand Demand) Capacity {
	rate, atLeast := curve.MaxRate(slos)
	c := Size(rate, curve.TokensPerRequest(), gpus, demand)
	c.AtLeast = atLeast
	return c
}

// Size is [Of] for a replica whose highest rate is known. tokensPerRequest counts output tokens.
func Size(maxRate, tokensPerRequest float64, gpus int, demand Demand) Capacity {
	const rounding, secondsPerHour = 1e-9, 3600
	c := Capacity{MaxRate: maxRate, Demand: demand}
	if maxRate <= 0 || demand == (Demand{}) {
		return c
	}
	served := demand.TargetRate
	if served == 0 {
		served = maxRate
	}
	c.Replicas = int(min(max(math.Ceil(served/maxRate-rounding), 1), math.MaxInt32))
	c.GPUs = c.Replicas * max(gpus, 1)
	if c.CostPerHour = float64(c.GPUs) * demand.GPUPrice; tokensPerRequest > 0 {
		c.CostPerMillionTokens = 1e6 * c.CostPerHour / (served * tokensPerRequest * secondsPerHour)
	}
	return c
}
