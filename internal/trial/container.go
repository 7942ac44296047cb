package trial

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/spaces"
)

func containerPath(slot string) string { return slot + ".container" }

// nameContainer names the command's container, if it runs one, and gives it the trial's GPUs. The name is on disk
// before the container exists, so that whoever takes the slot next can remove it.
func (r *runner) nameContainer(command spaces.Command) (spaces.Command, error) {
	run, ok := container.Parse(command.Args)
	if !ok {
		return command, nil
	}
	run, owned := device.RestrictContainer(run, r.spec.GPUs).OnCores(r.spec.Cores).Own(r.spec.Command.Env)
	record, _ := json.Marshal(owned) // a plain struct
	if err := os.WriteFile(containerPath(r.spec.Slot), record, 0o600); err != nil {
		return command, fmt.Errorf("recording the container's name: %w", err)
	}
	r.container, command.Args = owned, run.Argv()
	return command, nil
}

// stopContainer goes through the daemon, as a signal to the client may not reach the server.
func (r *runner) stopContainer(ctx context.Context, grace time.Duration) {
	if r.container == nil {
		return
	}
	stopCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shortGrace, cancel) })()
	r.container.Stop(stopCtx, grace)
}

// removeContainer removes the container that is recorded for a slot. The record stays until that has succeeded.
func removeContainer(slot string) error {
	owned, recorded := recordedContainer(slot)
	if !recorded {
		return nil
	}
	if err := owned.Remove(); err != nil {
		return fmt.Errorf("%w; if it is gone, delete %s", err, containerPath(slot))
	}
	return os.Remove(containerPath(slot))
}

func recordedContainer(slot string) (owned container.Owned, recorded bool) {
	if record, err := os.ReadFile(containerPath(slot)); err == nil {
		_ = json.Unmarshal(record, &owned) // if it was cut short, no container was started
	}
	return owned, owned.Name != "" && len(owned.Client) > 0
}
