package record

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Where is the place in which a trial ran. Its JSON is also that of the trials command.
type Where struct {
	Host string `json:"host"` // as ssh or Slurm names it, else the machine's own name
	GPUs []GPU  `json:"gpus,omitempty"`
	// Cores lists the CPU cores that it had to itself, if any.
	Cores []int `json:"cores,omitempty"`

	Job           string  `json:"job,omitempty"` // Slurm's
	QueuedSeconds float64 `json:"queued_seconds,omitempty"`
}

// GPU names a device.
type GPU struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	Name  string `json:"name,omitempty"`
}

// Label is a GPU's number. MIG instances share theirs, so the start of the UUID follows.
func (g GPU) Label() string {
	const shown = len("MIG-8932f9")
	if strings.HasPrefix(g.UUID, "MIG-") {
		return fmt.Sprintf("%d/%.*s", g.Index, shown, g.UUID)
	}
	return strconv.Itoa(g.Index)
}

// String reads "node7 GPU 2,3". It is empty for a trial that recorded no place.
func (w *Where) String() string {
	if w == nil {
		return ""
	}
	var indices []string
	for _, gpu := range w.GPUs {
		indices = append(indices, gpu.Label())
	}
	if indices == nil {
		return w.Host
	}
	return w.Host + " GPU " + strings.Join(indices, ",")
}

// Overlaps reports whether two trials ran on one worker: on one host and, where both had GPUs, with one in common.
func (w *Where) Overlaps(other *Where) bool {
	if w == nil || other == nil {
		return w == other
	}
	shared := func(gpu GPU) bool { return slices.Contains(other.GPUs, gpu) }
	return w.Host == other.Host && (len(w.GPUs) == 0 || len(other.GPUs) == 0 || slices.ContainsFunc(w.GPUs, shared))
}

// SlowWorker is a host, or one GPU of it, on which trials read worse than their settings explain.
type SlowWorker struct {
	Where  Where `json:"where"`
	Trials int   `json:"trials"`
	// Factors holds, by metric, the ratio of its readings to those of the other workers.
	Factors map[string]float64 `json:"factors"`
}

// Describe says how the worker differs in the objective's metric, and what follows from that.
func (w SlowWorker) Describe(metric string) string {
	return fmt.Sprintf("%s is slow: over %d trials its %s differed by %+.0f%% from the other workers'; the search corrects for this, and confirmation avoids this worker",
		w.Where.String(), w.Trials, metric, 100*(w.Factors[metric]-1))
}
