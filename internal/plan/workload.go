package plan

import (
	"os"
	"path/filepath"
	"slices"

	"autotune/internal/traffic"
	"autotune/internal/workload"
	"autotune/spaces"
)

func readWorkload(space *spaces.Space, options Options) (workload.Spec, error) {
	var spec workload.Spec
	var keys []string
	for _, key := range workload.Keys() {
		keys = append(keys, key.Name)
	}
	for _, setting := range space.Workload {
		if !slices.Contains(keys, setting.Key) {
			return spec, space.Errorf(setting.Line, "unknown key %q in workload%s", setting.Key, spaces.DidYouMean(setting.Key, keys))
		}
		set := func(value string) error { return spec.Set(setting.Key, value) }
		if setting.Key == "preset" { // "workload: NAME" may name a file too
			set = spec.Choose
		}
		if (setting.Key == "preset" && !slices.Contains(workload.Presets(), setting.Value)) || setting.Key == "file" {
			setting.Value = besideSpace(space, setting.Value)
		}
		if err := set(setting.Value); err != nil {
			return spec, space.Errorf(setting.Line, "workload: %w", err)
		}
	}
	if err := spec.Validate(); err != nil {
		return spec, space.Errorf(space.Workload[0].Line, "workload: %w", err)
	}
	if old := options.stored; old != nil {
		if calibration := old.Baseline().Calibration; calibration != nil {
			spec = calibration.Spec
			spec.Adaptation = nil // the engine may count differently now
		}
	}
	unloaded, yields := spec, yieldsLoad(spec, options)
	unloaded.Rate, unloaded.Concurrency = 0, 0
	spec, unloaded = spec.Override(options.Workload), unloaded.Override(options.Workload)
	if err := traffic.CheckWorkload(spec); err != nil {
		return spec, &InputError{err}
	}
	spec, err := spec.Resolve("")
	if yields {
		if own, ownErr := unloaded.Resolve(""); ownErr == nil && (own.Timed() || own.AtRecordedRate().HasLoad()) {
			spec, err = own, nil
		}
	}
	if err == nil {
		spec, err = spec.TakeSecrets(space.Secrets)
	}
	if err != nil {
		return spec, &InputError{err}
	}
	return spec, nil
}

// yieldsLoad reports whether the space's load is only our guess, which the times in the user's file should replace.
// A study that began with the guess keeps it.
func yieldsLoad(spec workload.Spec, options Options) bool {
	if old := options.resumed; old != nil && old.Study.Identity["workload concurrency"] != "" {
		return false
	}
	return spec.HasLoad() && (options.Workload.File != "" || options.Workload.Recording != nil) && !options.Workload.HasLoad() && options.isBuiltIn()
}

// besideSpace finds a file that a space names in the space's own folder, if it is there.
func besideSpace(space *spaces.Space, name string) string {
	beside := filepath.Join(filepath.Dir(space.File), name)
	if _, err := os.Stat(beside); err != nil || filepath.IsAbs(name) {
		return name
	}
	return beside
}
