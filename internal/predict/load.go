package predict

import (
	"slices"

	"autotune/internal/perfmodel"
	"autotune/internal/workload"
)

// loadOf is the first requests of a stream, each cut to the context if that is not 0. A closed loop of many users gets
// more than most, as its first round is a burst that is unlike the rest.
func loadOf(w workload.Workload, stream workload.Stream, most, context int) (perfmodel.Load, error) {
	const rounds = 4
	sizes, more, err := w.Sizes(stream, max(most, rounds*min(w.Concurrency, most)))
	load := perfmodel.Load{Users: w.Concurrency, Seconds: w.Duration.Seconds(), Requests: make([]perfmodel.Request, len(sizes)), Partial: more}
	for i, size := range sizes {
		r := perfmodel.Request{At: size.At.Seconds(), Follows: size.Follows, Prompt: max(size.Prompt, 1), Output: max(size.Output, 1)}
		if context > 1 && r.Prompt+r.Output > context {
			load.Cut++
			r.Prompt = min(r.Prompt, context-min(r.Output, context/2))
			r.Output = min(r.Output, context-r.Prompt)
		}
		load.Requests[i] = r
	}
	addPrefixes(load.Requests, sizes)
	return load, err
}

// addPrefixes joins the blocks that the same requests share into segments.
func addPrefixes(requests []perfmodel.Request, sizes []workload.Size) {
	uses := map[uint64]int{}
	for _, size := range sizes {
		for _, block := range size.Blocks {
			uses[block]++
		}
	}
	segments := map[uint64]perfmodel.Segment{} // by their last block
	for i, size := range sizes {
		r, start, tokens := &requests[i], 0, 0
		for n, block := range size.Blocks {
			if uses[block] < 2 {
				break
			}
			if n+1 < len(size.Blocks) && uses[size.Blocks[n+1]] == uses[block] {
				continue
			}
			if _, known := segments[block]; !known {
				segments[block] = perfmodel.Segment{ID: len(segments), Tokens: size.Prompt * (n + 1 - start) / len(size.Blocks)}
			}
			if start, tokens = n+1, tokens+segments[block].Tokens; tokens > r.Prompt {
				break
			}
			r.Prefix = append(r.Prefix, segments[block])
		}
	}
}

// drawsOf returns a workload's requests under some seeds. A draw that repeats the first, as a trace's does, ends the list,
// and so does one with more text than can be made quickly.
func drawsOf(w workload.Workload, seed uint64, count, most, context int) (draws []perfmodel.Load, err error) {
	same := func(a, b perfmodel.Request) bool { return a.At == b.At && a.Prompt == b.Prompt && a.Output == b.Output }
	for round := range count {
		load, err := loadOf(w, workload.Stream{Seed: seed, Purpose: workload.Measure, Round: round}, most, context)
		if err != nil {
			return nil, err
		}
		if round > 0 && slices.EqualFunc(load.Requests, draws[0].Requests, same) {
			break
		}
		if draws = append(draws, load); load.Partial && len(load.Requests) < most {
			break
		}
	}
	return draws, nil
}
