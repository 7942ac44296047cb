package probe

import (
	"strings"
	"testing"
)

func TestVisible(t *testing.T) {
	gpus := []GPU{
		{Index: 0, UUID: "GPU-aa1"},
		{Index: 1, UUID: "GPU-aa2"},
		{Index: 3, UUID: "GPU-bb3", MIGInstances: []GPU{{Index: 3, UUID: "MIG-c1"}, {Index: 3, UUID: "MIG-c2"}}},
	}
	check := func(value string, isSet bool, want string) {
		t.Helper()
		visible := Visible(gpus, value, isSet)
		var uuids []string
		for _, gpu := range visible {
			uuids = append(uuids, gpu.UUID)
		}
		if got := strings.Join(uuids, " "); got != want || visible == nil {
			t.Errorf("Visible(%q, %v) = %q (nil: %v), want %q", value, isSet, got, visible == nil, want)
		}
	}
	check("", false, "GPU-aa1 GPU-aa2 GPU-bb3")
	for value, want := range map[string]string{
		"":                    "",
		"-1":                  "",
		"NoDevFiles":          "",
		"2,0":                 "GPU-bb3 GPU-aa1",
		" 1, 0":               "GPU-aa2 GPU-aa1",
		"0,2,-1,1":            "GPU-aa1 GPU-bb3",
		"1,3,0":               "GPU-aa2",
		"1,,0":                "GPU-aa2",
		"0,1,0":               "",
		"GPU-b,GPU-aa1":       "GPU-bb3 GPU-aa1",
		"GPU-b,GPU-aa,GPU-a1": "GPU-bb3",
		"MIG-c2":              "MIG-c2",
		"MIG-c":               "",
		"MIG-GPU-bb3/1/0":     "GPU-bb3",
	} {
		check(value, true, want)
	}
}
