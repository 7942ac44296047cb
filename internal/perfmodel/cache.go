package perfmodel

import (
	"math"

	"autotune/internal/memory"
)

// blockSlack is the mean unused part of a sequence's last block, in tokens.
const blockSlack = 8

// cache is a replica's KV cache, in bytes.
type cache struct {
	work     *memory.Work
	free     float64
	taken    float64 // in all; a free block is reused once as much has been taken as was free before it
	segments []segmentState
}

type segmentState struct {
	users   int
	expires float64 // the value of taken at which it is evicted, once it has no users
}

func newCache(s *Server, z coefficients, load Load) cache {
	c := cache{work: &s.Work, free: math.MaxFloat32}
	longest, segments := 0, 0
	for _, r := range load.Requests {
		longest = max(longest, r.Prompt+r.Output)
		for _, segment := range r.Prefix {
			segments = max(segments, segment.ID+1)
		}
	}
	if s.CacheBytes > 0 { // a server that started holds any one request
		c.free = max(s.CacheBytes+s.CacheDoubt*z[cacheRoom], c.bytes(longest+1))
	}
	if s.PrefixCaching {
		c.segments = make([]segmentState, segments)
	}
	return c
}

func (c *cache) bytes(tokens int) float64 { return heldBytes(c.work, float64(tokens+blockSlack)) }

func (c *cache) take(bytes float64) {
	c.free -= bytes
	c.taken += bytes
}

// find returns the tokens of a prompt that are cached, and the bytes of them that running requests hold already.
func (c *cache) find(q *sequence) (tokens int, inUse float64) {
	if c.segments == nil {
		return 0, 0
	}
	for _, segment := range q.Prefix {
		state := c.segments[segment.ID]
		if state.users == 0 && state.expires <= c.taken {
			break
		}
		if tokens += segment.Tokens; state.users > 0 {
			inUse += c.work.FullBytes * float64(segment.Tokens)
		}
	}
	return min(tokens, q.Prompt-1), inUse
}

// growth is the memory that a sequence needs to hold so many tokens.
func (c *cache) growth(q *sequence, tokens int) float64 { return c.bytes(tokens) - q.held }

// grow takes that memory, and shares the segments that the tokens complete.
func (c *cache) grow(q *sequence, tokens int) {
	growth := c.growth(q, tokens)
	q.held += growth
	for c.segments != nil && q.shared < len(q.Prefix) && q.sharedTokens+q.Prefix[q.shared].Tokens <= tokens {
		segment := q.Prefix[q.shared]
		state, bytes := &c.segments[segment.ID], c.work.FullBytes*float64(segment.Tokens)
		if state.users > 0 {
			growth -= bytes
		} else if state.expires > c.taken {
			c.taken -= bytes // it evicts nothing
		}
		state.users++
		q.shared, q.sharedTokens = q.shared+1, q.sharedTokens+segment.Tokens
	}
	c.take(growth)
}

// release frees a sequence's tail first, so that its start stays cached longest.
func (c *cache) release(q *sequence) {
	c.free += q.held - c.work.FullBytes*float64(q.sharedTokens)
	for i := q.shared - 1; i >= 0; i-- {
		state := &c.segments[q.Prefix[i].ID]
		if state.users--; state.users == 0 {
			bytes := c.work.FullBytes * float64(q.Prefix[i].Tokens)
			state.expires = c.taken + c.free + bytes/2
			c.free += bytes
		}
	}
	q.held, q.shared, q.sharedTokens, q.computed = 0, 0, 0, 0
}
