package record

import (
	"encoding/json"
	"testing"
)

func TestRolesKeepTheirStoredLabels(t *testing.T) {
	for label, want := range map[string]Role{
		"baseline":            {Side: SideBaseline},
		"finalist, unpaired":  {Side: SideFinalist, Unpaired: true},
		"without env.THREADS": {Side: SideAblation, Param: "env.THREADS"},
	} {
		want.Finalist, want.Pair = "serve", 2
		stored := `{"finalist":"serve","side":"` + label + `","pair":2}`
		var got Role
		if err := json.Unmarshal([]byte(stored), &got); err != nil || got != want {
			t.Errorf("%s read as %+v, %v", stored, got, err)
		}
		if written, err := json.Marshal(want); err != nil || string(written) != stored {
			t.Errorf("%+v was written as %s, %v", want, written, err)
		}
	}
}
