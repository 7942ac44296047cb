package feasibility

import (
	"slices"
	"testing"

	"autotune/spaces"
)

func TestLevelsStayOnARangesGrid(t *testing.T) {
	for r, want := range map[spaces.Range][]float64{
		{Min: 512, Max: 8192, Step: 1}: {512, 1024, 2048, 4096, 8192},
		{Min: 10, Max: 100, Step: 10}:  {10, 20, 50, 100},
		{Min: 0, Max: 3, Step: 1}:      {0, 1, 2, 3},
		{Min: 5, Max: 10}:              {5, 6, 7, 8, 9, 10},
	} {
		if got := levelsOf(&spaces.Param{Range: &r}); !slices.Equal(got, want) {
			t.Errorf("%+v gave %v, want %v", r, got, want)
		}
	}
}
