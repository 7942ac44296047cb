package main

import (
	"fmt"
	"math"
	"time"
)

// 200 requests a second, of 5 s each: 1,000 open streams, and about 20,000 chunks a second.
const (
	trueTTFT                  = 200 * time.Millisecond
	tokenGap                  = 50 * time.Millisecond
	chunksEach                = 97
	requestRate               = 200
	fewRequests, manyRequests = 1000, 5000

	errorTarget  = 1.0 / 20 // of the peer's
	cpuTarget    = 0.4      // of the peer's
	memoryTarget = 200e6    // bytes
)

// cost is a tool's error on the known TTFT, in milliseconds, and its microseconds of CPU for each chunk.
type cost struct{ median, p99, cpu float64 }

// costOf takes the CPU of a long run less a short one's, which leaves out the tool's start-up.
func costOf(tool func(load) (reading, error), l load) (cost, error) {
	l.requests = fewRequests
	short, err := tool(l)
	if err != nil {
		return cost{}, err
	}
	l.requests = manyRequests
	long, err := tool(l)
	truth := float64(trueTTFT.Milliseconds())
	return cost{
		median: math.Abs(long.metrics["p50-ttft"] - truth),
		p99:    math.Abs(long.metrics["p99-ttft"] - truth),
		cpu:    float64((long.cpu - short.cpu).Microseconds()) / ((manyRequests - fewRequests) * chunksEach),
	}, err
}

func speed(t tools, memoryRequests int) error {
	paced := pacedServer(trueTTFT, tokenGap)
	defer paced.Close()
	l := load{url: paced.URL, model: "paced", api: "chat", rate: requestRate, promptTokens: 32, outputTokens: chunksEach}
	ours, err := costOf(t.ours, l)
	if err != nil {
		return err
	}
	var peer cost
	if t.vllm != "" {
		if peer, err = costOf(t.peer, l); err != nil {
			return err
		}
	}
	var long reading
	if memoryRequests > 0 {
		// As many open streams, but answers that come at once, so that this takes a minute and not ten.
		quick := pacedServer(trueTTFT, 0)
		defer quick.Close()
		l.url, l.rate, l.concurrency, l.requests = quick.URL, 0, 1000, memoryRequests
		if long, err = t.ours(l); err != nil {
			return err
		}
	}

	var v targetCheck
	fmt.Println("| | autotune | vllm bench serve | Target | |\n|---|---:|---:|---:|---|")
	row := func(name string, ours, peer, share float64) {
		if t.vllm == "" {
			fmt.Printf("| %s | %.1f | | | |\n", name, ours)
		} else {
			fmt.Printf("| %s | %.1f | %.1f | %.1f | %s |\n", name, ours, peer, share*peer, v.of(ours <= share*peer))
		}
	}
	row("Error of the median TTFT, ms", ours.median, peer.median, errorTarget)
	row("Error of the p99 TTFT, ms", ours.p99, peer.p99, errorTarget)
	row("CPU for each chunk, µs", ours.cpu, peer.cpu, cpuTarget)
	if memoryRequests > 0 {
		peak := float64(long.peakBytes)
		fmt.Printf("| Peak memory at %d requests, MB | %.0f | | %.0f | %s |\n", memoryRequests, peak/1e6, memoryTarget/1e6, v.of(peak < memoryTarget))
	}
	return v.err
}
