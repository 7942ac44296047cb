package daemon

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"autotune/internal/daemon/queue"
	"autotune/internal/record"
)

func (s *server) metrics() func(http.ResponseWriter, *http.Request) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{s})
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	return func(w http.ResponseWriter, r *http.Request) error {
		handler.ServeHTTP(w, r)
		return nil
	}
}

// collector reads the queue and the GPUs at each scrape.
type collector struct{ *server }

// Describe declares nothing, since which metrics there are depends on the studies and the GPUs.
func (collector) Describe(chan<- *prometheus.Desc) {}

type gauges chan<- prometheus.Metric

func (g gauges) set(name, help string, value float64, labels prometheus.Labels) {
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc("autotune_"+name, help, nil, labels), prometheus.GaugeValue, value)
}

// setKnown leaves out a reading that was not taken.
func setKnown[N uint64 | float64](g gauges, name, help string, value *N, scale float64, labels prometheus.Labels) {
	if value != nil {
		g.set(name, help, float64(*value)*scale, labels)
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	g := gauges(out)
	g.set("build_info", "The daemon's version.", 1, prometheus.Labels{"version": c.version})
	studies, trials := map[queue.State]int{}, map[record.State]int{}
	for _, study := range c.queue.Studies() {
		if studies[study.State]++; study.Progress == nil {
			continue
		}
		for state, count := range study.Progress.Trials {
			trials[state] += count
		}
		if study.State.Final() { // or the series would grow without end
			continue
		}
		labels := prometheus.Labels{"study": study.ID}
		g.set("study_trials_ended", "Trials that count against the budget of a study that has not ended.", float64(study.Progress.Ended), labels)
		if best := study.Progress.Best; best != nil && best.Gain.Estimate > 0 {
			g.set("study_gain_ratio", "The best trial so far against the baseline, above 1 when better.", best.Gain.Estimate, labels)
		}
	}
	for _, state := range queue.States {
		g.set("studies", "Studies, by state.", float64(studies[state]), prometheus.Labels{"state": string(state)})
	}
	for state, count := range trials {
		g.set("trials", "Trials of all studies, by state.", float64(count), prometheus.Labels{"state": string(state)})
	}
	gpus, _ := c.queue.GPUs()
	for _, gpu := range gpus {
		labels := prometheus.Labels{"uuid": gpu.UUID}
		setKnown(g, "gpu_memory_used_bytes", "GPU memory in use by all processes.", gpu.MemoryUsedBytes, 1, labels)
		setKnown(g, "gpu_memory_total_bytes", "GPU memory.", gpu.MemoryTotalBytes, 1, labels)
		setKnown(g, "gpu_utilization_ratio", "The share of the last second in which a kernel ran.", gpu.Utilization, 0.01, labels)
		setKnown(g, "gpu_power_watts", "The GPU's power draw.", gpu.PowerWatts, 1, labels)
		g.set("gpu_claimed", "1 while a study has the GPU.", map[bool]float64{true: 1}[gpu.Study != ""], labels)
	}
}
