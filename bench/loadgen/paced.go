package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

const chunkHead = `data: {"id":"chatcmpl-a1492ffe02fc5332","object":"chat.completion.chunk","created":1798172956,"model":"paced","choices":[`

// pacedServer starts a chat server whose true timings are known: one token after first, then one every gap.
func pacedServer(first, gap time.Duration) *httptest.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("/v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"paced","root":"paced"}]}`)
	})
	routes.HandleFunc("/v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		var body struct {
			Messages []struct{ Content json.RawMessage }
			Old      int `json:"max_tokens"`
			New      int `json:"max_completion_tokens"`
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		tokens, prompt := max(body.Old, body.New, 1), 0
		for _, m := range body.Messages {
			prompt += len(strings.Fields(string(m.Content)))
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range tokens {
			time.Sleep(time.Until(start.Add(first + time.Duration(i)*gap)))
			finish := "null"
			if i == tokens-1 {
				finish = `"length"`
			}
			fmt.Fprintf(w, chunkHead+`{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":%s}]}`+"\n\n", finish)
			if gap > 0 {
				w.(http.Flusher).Flush()
			}
		}
		fmt.Fprintf(w, chunkHead+`],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n", prompt, tokens)
	})
	return httptest.NewServer(routes)
}
