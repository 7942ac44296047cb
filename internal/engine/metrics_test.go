package engine

import (
	"maps"
	"strings"
	"testing"
)

func TestMetricsOfEachEngine(t *testing.T) {
	for _, c := range []struct {
		page, log string
		shared    bool
		want      Scrape
	}{
		{page: `# TYPE vllm:num_requests_running gauge
# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="a b"} 2.0
vllm:num_requests_running{engine="1",model_name="a b"} 3.0
vllm:num_requests_waiting_by_reason{reason="capacity"} 9.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.5
vllm:spec_decode_num_draft_tokens_total NaN
vllm:cache_config_info{block_size="16",num_gpu_blocks="100"} 1.0`, want: Scrape{Running: 5, KVUsage: 0.5, KVTokens: 1600, DraftTokens: 0}},
		{page: "sglang:num_queue_reqs{tp_rank=\"0\"} 4\nsglang:num_queue_reqs{tp_rank=\"1\"} 4\n", log: "max_total_num_tokens=5000, chunked", want: Scrape{Waiting: 4, KVTokens: 5000}},
		{page: "llamacpp:requests_deferred 1\n", log: "new slot, n_ctx = 512\nnew slot, n_ctx = 512", want: Scrape{Waiting: 1, KVTokens: 1024}},
		{log: "new slot, n_ctx = 512\nnew slot, n_ctx = 512\ndraft acceptance rate = 0.75 (   30 accepted /   40 generated)", shared: true,
			want: Scrape{KVTokens: 512, DraftAccepted: 30, DraftTokens: 40}},
		{page: "<html>not found</html>", want: Scrape{}},
	} {
		scrape, err := parseMetrics(strings.NewReader(c.page))
		if err != nil {
			t.Fatal(err)
		}
		var logged LogMetrics
		parser := NewLogParser()
		parser.Settings = true
		parser.Parse(c.log, logged.Add)
		if logged.Complete(scrape, c.shared); !maps.Equal(scrape, c.want) {
			t.Errorf("got %v, want %v", scrape, c.want)
		}
	}
}
