package workload

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
)

// Purpose keeps the prompts of a launch's stages apart, so that none finds another's prefix in the server's cache.
type Purpose int

// The purposes. Each is also the first digit of its prompts.
const (
	Measure Purpose = iota + 1
	WarmUp
	Probe
	Search
)

// Stream names one sequence of requests. Different streams share no prefix.
type Stream struct {
	Seed    uint64
	Purpose Purpose
	Round   int // tells apart the load levels of a search
}

// The independent uses of a stream's randomness.
const (
	forText = iota
	forPromptLength
	forOutputLength
	forArrivals
	forClass
	forSharedText
	forImage
	forThinking
	forCycle
	forReply
)

// random returns the generator of one use for one item, so that any request can be made without those before it.
func (st Stream) random(use, item int) *rand.Rand {
	key := splitMix64(splitMix64(st.Seed) ^ uint64(st.Purpose)<<56 ^ uint64(use)<<48 ^ uint64(st.Round))
	return rand.New(rand.NewPCG(key, splitMix64(key^uint64(item))))
}

func hashName(name string) int {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return int(hash.Sum64())
}

// splitMix64 is SplitMix64's output function: neighbouring inputs give unrelated outputs.
func splitMix64(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// stratified is a uniform draw for the item, such that every 16 items in a row cover the range evenly.
// Short runs with different seeds then hold nearly the same amount of work.
func (st Stream) stratified(use, item int) float64 {
	const strata = 16
	r := st.random(use, item/strata)
	offset := r.Float64()
	return (float64(r.Perm(strata)[item%strata]) + offset) / strata
}

// uniquePrefix starts a prompt with a number of its own. Tokenizers split digits by position, so its count never varies.
func (st Stream) uniquePrefix(r *rand.Rand) string {
	return fmt.Sprintf("%d%08d", st.Purpose, r.IntN(100_000_000))
}
