package report

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"autotune/internal/capacity"
	"autotune/objectives"
)

// DescribeCapacity says in one line what a replica carries, and what the demand takes.
func DescribeCapacity(c capacity.Capacity) string {
	if c.MaxRate == 0 {
		return "no rate met the SLOs"
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", c.MaxRate), 64) // more digits would be noise
	text := requestRate(rounded) + " for each replica"
	if c.AtLeast {
		text = "at least " + text
	}
	if c.TargetRate > 0 {
		text += fmt.Sprintf("; %s take %s%s on %s", requestRate(c.TargetRate), map[bool]string{true: "at most "}[c.AtLeast && c.Replicas > 1],
			english.Plural(c.Replicas, "replica", ""), english.Plural(c.GPUs, "GPU", "GPUs"))
	}
	if c.CostPerMillionTokens > 0 {
		text += fmt.Sprintf("; cost %.2f an hour, %.3g per million output tokens", c.CostPerHour, c.CostPerMillionTokens)
	}
	return text
}

func requestRate(rate float64) string { return objectives.Format("request-rate", rate) }
