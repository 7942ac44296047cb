package timeline

import "testing"

func TestTimelineStaysBoundedEvenAndWhole(t *testing.T) {
	var line Timeline[int]
	for n := range 20 * MaxSamples {
		line.Add(n)
		got := line.Samples()
		last := len(got) - 1
		if len(got) > MaxSamples || len(got) < min(n+1, MaxSamples/2) || got[0] != 0 || got[last] != n {
			t.Fatalf("after sample %d: %d samples, from %v to %v", n, len(got), got[0], got[last])
		}
		for i := 1; i <= last; i++ {
			if gap := got[i] - got[i-1]; gap <= 0 || gap > got[1] || i < last && gap != got[1] {
				t.Fatalf("after sample %d: a gap of %v at %d, where the first is %v", n, gap, i, got[1])
			}
		}
	}
}
