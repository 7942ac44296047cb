package engine

import (
	"context"
	"time"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/internal/memory"
	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// WarningPrefix is replaced by Note.Warning.
const WarningPrefix = "WARNING: "

// Of is replaced by ForSpace, which leaves its argument as it is.
func Of(space *spaces.Space) (*Engine, error) {
	e, completed, err := ForSpace(space)
	if err == nil {
		*space = *completed
	}
	return e, err
}

func inPlace(space *spaces.Space) func(Adapted, error) (*Installed, []string, error) {
	return func(a Adapted, err error) (_ *Installed, notes []string, _ error) {
		if a.Space != nil {
			*space = *a.Space
		}
		for _, note := range a.Notes {
			notes = append(notes, map[bool]string{true: WarningPrefix}[note.Warning]+note.Text)
		}
		return a.Installed, notes, err
	}
}

// Inspect is replaced by Adapt.
func (e *Engine) Inspect(ctx context.Context, space *spaces.Space, machine Machine) (*Installed, []string, error) {
	return inPlace(space)(e.Adapt(ctx, space, machine))
}

// InspectIfInstalled is replaced by AdaptIfInstalled.
func (e *Engine) InspectIfInstalled(ctx context.Context, space *spaces.Space, machine Machine) (*Installed, []string, error) {
	return inPlace(space)(e.AdaptIfInstalled(ctx, space, machine))
}

// Suppose is replaced by AdaptToDefaults.
func (e *Engine) Suppose(space *spaces.Space, machine Machine) (*Installed, []string, error) {
	return inPlace(space)(e.AdaptToDefaults(space, machine))
}

// Uninspected is replaced by Defaults.
func (e *Engine) Uninspected(environ []string) *Installed { return e.Defaults(environ) }

// UsualStart is replaced by Server.StartupTime.
func (in *Installed) UsualStart() time.Duration { return in.Server.StartupTime }

// Relief is replaced by FallbackDirection.
func (in *Installed) Relief(p *spaces.Param, symptom record.Symptom) int {
	return in.FallbackDirection(p, symptom)
}

// ShorterContext is replaced by FallbackContext.
func (in *Installed) ShorterContext(command spaces.Command, cause Cause) int {
	return in.FallbackContext(command, cause.Symptom, cause.FittingContext)
}

// Demand is replaced by Requirements.
type Demand = Requirements

// Device is replaced by GPU.
type Device struct {
	memory.GPU
	Name     string
	Supposed bool
}

// Demand is replaced by Requirements.
func (z *Sizer) Demand(config spaces.Config, context int, model *memory.Model, gpu Device) Demand {
	return z.Requirements(config, context, model, GPU{gpu.GPU, gpu.Name, gpu.Supposed})
}

// Alike is replaced by SameOverhead.
func (z *Sizer) Alike(a, b spaces.Config) bool { return z.SameOverhead(a, b) }

// DevicesVariable is replaced by device.VisibleVariable.
const DevicesVariable = device.VisibleVariable

// VisibleGPUs is replaced by device.Visible.
func VisibleGPUs(command spaces.Command, environ []string, gpus []probe.GPU) []probe.GPU {
	return device.Visible(command, environ, gpus)
}

// GPUsGranted is replaced by device.Limit.
func GPUsGranted(command spaces.Command, machine []probe.GPU) (int, bool) {
	return device.Limit(command, machine)
}

// OwnedContainer is replaced by container.Owned.
type OwnedContainer = container.Owned

// Container is replaced by container.Run.
type Container struct{ run container.Run }

// ContainerOf is replaced by container.Parse.
func ContainerOf(args []string) (Container, bool) {
	run, ok := container.Parse(args)
	return Container{run}, ok
}

// OnGPUs is replaced by device.RestrictContainer.
func (c Container) OnGPUs(uuids []string) Container {
	return Container{device.RestrictContainer(c.run, uuids)}
}

// OnCores is replaced by container.Run.OnCores.
func (c Container) OnCores(cores []int) Container { return Container{c.run.OnCores(cores)} }

// Own is replaced by container.Run.Own.
func (c Container) Own(env []string) (Container, *OwnedContainer) {
	run, owned := c.run.Own(env)
	return Container{run}, owned
}

// Args is replaced by container.Run.Argv.
func (c Container) Args() []string { return c.run.Argv() }
