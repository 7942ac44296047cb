// Package backend picks the worker backend that the options ask for. Nothing else chooses between them.
package backend

import (
	"context"

	"autotune/internal/worker"
	"autotune/internal/worker/local"
	"autotune/internal/worker/slurm"
	"autotune/internal/worker/ssh"
)

// Open contacts the hosts, unless [worker.Setup.Offline] forbids that, and reads their machines. The caller inspects
// the engine on them, calls [worker.CloseHosts], and gives the backend to [worker.New].
func Open(ctx context.Context, options worker.Options, setup worker.Setup) (worker.Backend, []worker.Host, error) {
	if err := options.Validate(); err != nil {
		return nil, nil, err
	}
	switch {
	case options.Slurm != nil:
		return slurm.Open(ctx, options, setup)
	case len(options.SSH) > 0:
		return ssh.Open(ctx, options, setup)
	}
	return local.Open(ctx, options, setup)
}
