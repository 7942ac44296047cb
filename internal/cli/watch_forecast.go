package cli

import (
	"github.com/spf13/cobra"

	"autotune/internal/daemon/queue"
)

// forecast answers a watch's question to the performance model.
func (f *studyFlags) forecast(*cobra.Command, queue.Question) queue.Forecast {
	return queue.Forecast{Unknown: "this build has no performance model"}
}
