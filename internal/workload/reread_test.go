package workload

import (
	"strings"
	"testing"
	"time"
)

func TestWhatTheFirstReleaseReadDifferentlyIsNamed(t *testing.T) {
	const trace = "timestamp_ms,input_tokens,output_tokens\n0,10,5\n2000,10,5\n"
	for _, c := range []struct {
		file, settings string
		requests       int
		span           time.Duration
		want           string
	}{
		{trace, "", 2, 2 * time.Second, ""},
		{trace, "", 2, 2000 * time.Second, "over 2s from 0s in, and gave 2 of 2 requests, over 33m20s"},
		{"one\ntwo\n", "", 2, 0, ""},
		{`{"input": "hello", "id": 7, "mood": "good"}`, "", 1, 0, ""},
		{`{"ask": "hello"}`, "columns=prompt=ask", 1, 0, ""},
		{`{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}`, "", 1, 0, ""},
		{`{"custom_id": "1", "method": "POST", "url": "/v1/completions", "body": {"prompt": "a", "temperature": 0}}`, "", 1, 0, ""},
		{`{"input_length": 1024, "output_length": 5, "hash_ids": [1, 2]}`, "", 1, 0, ""},
		{`{"input_length": 32, "output_length": 5, "hash_ids": [1, 2]}`, "", 1, 0, "stands for 16 tokens"},
		{`{"instruction": "translate", "input": "hello"}`, "", 1, 0, "now read: input"},
		{`{"prompt": "a"}` + "\n" + `{"prompt": "b", "system": "be brief", "temperature": 0}`, "", 2, 0, "now read: system, temperature"},
	} {
		spec, err := fileSpec(t, "requests", c.file, c.settings).Resolve("")
		if err != nil {
			t.Fatal(err)
		}
		differences, err := spec.ReadDifferently(Spec{Contents: &Contents{Requests: c.requests, Chosen: c.requests, Span: c.span}})
		if got := strings.Join(differences, "; "); err != nil || !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: %q, %v", c.file, got, err)
		}
		if differences, _ = spec.ReadDifferently(spec); differences != nil {
			t.Errorf("%s, stored by this release: %q", c.file, differences)
		}
	}
}
