package watcher

import (
	"net"
	"os"
	"slices"
	"strings"

	"autotune/internal/daemon/queue"
	"autotune/internal/device"
	"autotune/internal/plan"
	"autotune/internal/traffic"
	"autotune/probe"
)

// thisMachine stands for all names and addresses of the daemon's machine.
const thisMachine = "localhost"

// machinesOf returns a test of whether a replica runs on a host, under whichever name or address each is given.
func machinesOf(servers []traffic.Server, resolve func(host string) []string) (serves func(host string) bool) {
	names := func(host string) []string {
		all := append([]string{strings.ToLower(host)}, resolve(host)...)
		if slices.ContainsFunc(all, isLocal) {
			return []string{thisMachine}
		}
		return all
	}
	var serving []string
	for _, server := range servers {
		serving = append(serving, names(server.Host())...)
	}
	return func(host string) bool {
		return slices.ContainsFunc(names(host), func(name string) bool { return slices.Contains(serving, name) })
	}
}

func isLocal(host string) bool {
	ip := net.ParseIP(host)
	name, _ := os.Hostname()
	addresses, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || ip.IsUnspecified() || host == thisMachine || strings.EqualFold(host, name) ||
		slices.ContainsFunc(addresses, func(a net.Addr) bool { own, ok := a.(*net.IPNet); return ok && own.IP.Equal(ip) })
}

// checkResources keeps studies off the watched server's GPUs. The queue alone would not: they look free while it restarts.
// The server has just answered, so if it runs here, its GPUs are among the busy ones. The warning says what cannot be checked.
func checkResources(serves func(host string) bool, study queue.Validation, gpus []queue.GPU) (warning string, err error) {
	inUse := map[string]int{} // the index of each GPU or MIG instance that others use, however little
	for _, whole := range gpus {
		for _, gpu := range append([]probe.GPU{whole.GPU}, whole.MIGInstances...) {
			if whole.Study == "" && (len(gpu.Processes) > 0 || device.MemoryBusy(gpu, device.IdleBytes)) {
				inUse[gpu.UUID] = whole.Index
			}
		}
	}
	for _, resource := range study.Resources {
		index, used := inUse[resource]
		host, isSSH := strings.CutPrefix(resource, "ssh:")
		host = host[strings.LastIndex(host, "@")+1:]
		switch {
		// Behind another address, such as a container's, it may run here too. Only the user knows.
		case used && (serves(thisMachine) || !study.NamesGPUs):
			return "", queue.Errorf(queue.Invalid, "GPU %d is in use, perhaps by the watched server; name the GPUs that its studies may use with --gpus, or another machine with --ssh or --slurm", index)
		case resource == plan.HostResource && serves(thisMachine):
			warning = "The studies run on the server's machine, and see no NVIDIA GPU there, so they share its CPUs and any other GPU. Give --ssh or --slurm to run them elsewhere."
		case !isSSH || !serves(host):
		case !study.NamesGPUs:
			return "", queue.Errorf(queue.Invalid, "the watched server runs on %s; name the GPUs there that the studies may use, with --gpus", host)
		default:
			warning = "The server runs on " + host + " too, and nothing checks that --gpus names none of its GPUs."
		}
	}
	return warning, nil
}
