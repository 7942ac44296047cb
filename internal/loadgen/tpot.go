package loadgen

import (
	"slices"
	"time"
)

const (
	burstGap   = 1.0 // ms: chunks this close together were held back, if the later ones are far apart
	burstRun   = 3   // such gaps in a row are no accident
	burstSpan  = 5.0 // ms: in which a few chunks of many tokens each were sent together
	fastestGap = 0.1 // ms: no model makes 10,000 tokens a second for one request
	heldFor    = 100 * time.Millisecond
)

// tpot is the milliseconds for each token made after the first chunk, if the answer shows that.
// A parser of tool calls or reasoning may hold tokens back or drop their text, so a chunk is not always a token.
func (a *answer) tpot() (float64, bool) {
	if a.chunks < 2 || a.tokens() < 2 {
		return 0, false
	}
	span := milliseconds(a.last - a.first)
	if a.tokens() > a.chunks { // the last tokens may have had no text, as past the end of a gpt-oss answer
		span = milliseconds(max(a.last, a.finished) - a.first)
	}
	early, counted := a.tokensAtFirstChunk()
	if early >= a.tokens() || !counted && a.hidesTokens(early, span) {
		return 0, false
	}
	if n := slices.IndexFunc(a.gaps, func(gap float32) bool { return gap >= burstGap }); n >= burstRun && median(a.gaps[n:]) >= 2*burstGap {
		for _, gap := range a.gaps[:n] {
			span -= float64(gap)
		}
		early = min(early+n, a.tokens()-1)
	}
	tpot := span / float64(a.tokens()-early)
	allAtOnce := tpot < fastestGap || a.tokens() > 2*a.chunks && span < burstSpan
	if allAtOnce && a.tokens() > burstRun && a.first-a.sent > heldFor {
		return 0, false
	}
	return tpot, true
}

// tokensAtFirstChunk is how many tokens had been made by then: by the server's count, or else at the least.
func (a *answer) tokensAtFirstChunk() (tokens int, counted bool) {
	if count := a.opening.usage.output; count > 0 && count < a.tokens() {
		return count, true
	}
	unseen := a.usage.reasoning
	if a.reasoned || a.chunks > a.tokens()-unseen {
		unseen = 0
	}
	return unseen + max(min(a.opening.words, a.tokens()-unseen-a.chunks+1), 1), false
}

// hidesTokens reports signs that far more than early tokens were made before the first chunk.
func (a *answer) hidesTokens(early int, span float64) bool {
	later := a.tokens() - early
	spare := later - (a.chunks - 1) // tokens with no chunk of their own
	tolerated := max(later/10, 3)
	if spare <= tolerated {
		return false
	}
	withText := int(float64(later) * milliseconds(a.last-a.first) / max(span, 1e-6)) // not those of a silent end
	inFirstText := (withText + max(a.opening.words, 1)) * len(a.opening.text) / a.bytes
	tooLittleText := later > 2*a.bytes && a.finished-a.last <= a.last-a.first // and no silence at the end accounts for it
	// Where each chunk looks like one token, a token takes as long as the usual gap.
	tooFast := a.minTokens == a.chunks && !a.multibyte && span/float64(later) < 0.9*median(a.gaps)
	return inFirstText-max(a.opening.words, 1) > tolerated || tooLittleText || tooFast
}

func median(gaps []float32) float64 {
	return float64(slices.Sorted(slices.Values(gaps))[len(gaps)/2])
}
