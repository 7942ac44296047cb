package engine

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Graphs is what a server's CUDA graphs cover. A step beyond them runs eagerly, kernel by kernel. 0 is unknown.
type Graphs struct {
	Batch  int    // requests in a step
	Length int    // tokens in a sequence; only vLLM's V0 engine has this limit
	Off    string // the setting that turned them off, on a GPU
	// CacheTokens turns the KV usage in a log into the lengths of its sequences.
	CacheTokens int

	lengthAsked, blockSize int
}

// The defaults of vLLM's V0 engine.
const (
	usualCapturedLength = 8192
	usualBlockSize      = 16
)

var (
	capturedBatch = regexp.MustCompile(`max_(?:cudagraph_)?capture_size['"]?[:=] ?(\d+)`)
	draftsPerStep = regexp.MustCompile(`num_spec(?:ulative)?_tokens=(\d+)`)
)

// Graphs is what the flags of a command promise, until its log says better.
func (a Asked) Graphs() Graphs {
	number := func(flag string) int {
		n, _ := strconv.Atoi(a[flag])
		return max(n, 0)
	}
	length := number("max-seq-len-to-capture")
	return Graphs{
		Batch:  slices.Max([]int{number("max-cudagraph-capture-size"), number("cuda-graph-max-bs"), number("cuda-graph-max-bs-decode")}),
		Length: length, lengthAsked: length,
	}
}

// Read takes a message whose sign is [Configured].
func (g *Graphs) Read(text string) {
	if strings.Contains(text, "Namespace(") {
		g.lengthAsked, g.blockSize = int(figure(text, "max_seq_len_to_capture=")), int(figure(text, " block_size="))
		return
	}
	orElse := func(value, usual int) int {
		if value > 0 {
			return value
		}
		return usual
	}
	if blocks := figure(text, "# GPU blocks:"); blocks > 0 {
		g.CacheTokens = int(blocks) * orElse(g.blockSize, usualBlockSize)
		return
	}
	const forcedEager = "enforce_eager=True"
	eager := strings.Contains(text, forcedEager)
	if g.Off = ""; eager && strings.Contains(text, "device_config=cuda") {
		g.Off = forcedEager
	}
	if eager || strings.Contains(text, "device_config=cpu") {
		g.Batch, g.Length = 0, 0
		return
	}
	if match := capturedBatch.FindStringSubmatch(text); match != nil {
		g.Batch, _ = strconv.Atoi(match[1])
	}
	if strings.Contains(text, "V1 LLM engine") {
		g.Length = 0
		// Its sizes count tokens, and a request brings its drafts.
		if match := draftsPerStep.FindStringSubmatch(text); match != nil {
			drafts, _ := strconv.Atoi(match[1])
			g.Batch /= max(1+drafts, 1)
		}
		return
	}
	g.Length = orElse(g.lengthAsked, usualCapturedLength)
}
