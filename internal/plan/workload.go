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
	spec = spec.Override(options.Workload)
	err := traffic.CheckWorkload(spec)
	if err == nil {
		spec, err = spec.Resolve("")
	}
	if err != nil {
		return spec, &InputError{err}
	}
	return hideSecrets(spec, space)
}

// besideSpace finds a file that a space names in the space's own folder, if it is there.
func besideSpace(space *spaces.Space, name string) string {
	beside := filepath.Join(filepath.Dir(space.File), name)
	if _, err := os.Stat(beside); err != nil || filepath.IsAbs(name) {
		return name
	}
	return beside
}

// hideSecrets moves a workload's credentials to the space's. Those of a stored workload come from the environment.
func hideSecrets(spec workload.Spec, space *spaces.Space) (workload.Spec, error) {
	for _, name := range spec.SecretNames() {
		if space.Secrets[name] = os.Getenv(name); space.Secrets[name] == "" {
			return spec, InputErrorf("the secret %s of extra-body %s is not set: export it, or give --extra-body", name, spec.ExtraBody)
		}
	}
	return spec.Hidden(space.Secrets), nil
}
