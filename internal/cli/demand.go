package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"autotune/internal/capacity"
)

// registerDemand adds --target-rate and --gpu-price.
func registerDemand(command *cobra.Command, demand *capacity.Demand) {
	command.Flags().Func("target-rate", "count the replicas and GPUs that serve this many `requests` a second within the SLOs", setPositive(&demand.TargetRate))
	command.Flags().Func("gpu-price", "the `price` of one GPU for an hour, for the cost of a million output tokens", setPositive(&demand.GPUPrice))
}

func setPositive(to *float64) func(string) error {
	return func(text string) (err error) {
		if *to, err = strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil || !(*to >= 1e-6 && *to <= 1e9) {
			return errors.New("give a plain number between 0.000001 and 1000000000, such as 2.5")
		}
		return nil
	}
}
