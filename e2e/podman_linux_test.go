package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Podman's default limits may be above ours, and crun refuses hybrid cgroups.
// The image holds only two small scripts. The test program and its libraries are mounted, so that no container copies them.
const podmanConfig = `[containers]
default_ulimits = []
cgroups = "no-conmon"
http_proxy = false
log_driver = "k8s-file"
volumes = ["/usr:/usr:ro", "/bin:/bin:ro", "/lib:/lib:ro", %s"%s:/opt/vllm:ro", "%[3]s:%[3]s"]
[network]
network_backend = "netavark"
network_config_dir = "/run/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
pull_policy = "never"
`

const podmanStorage = `[storage]
driver = "vfs"
graphroot = "/run/images"
runroot = "/run/storage"
`

// podmanUser has a real container engine under the names podman and docker, with the scripted server as scriptedImage.
type podmanUser struct{ *user }

// newPodmanUser moves the calling goroutine, and so the commands that it starts, into network and mount namespaces.
// There Podman has no way out, and its storage, mounts and firewall rules end with the test.
func newPodmanUser(t *testing.T) podmanUser {
	podman := needs(t, "podman runc netavark iptables iproute2", "podman", "runc", "iptables", "ip")[0]
	if os.Geteuid() != 0 {
		skipUnlessCI(t, "Podman needs root here")
	}
	runtime.LockOSThread() // never unlocked, so that no other goroutine gets the thread
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		skipUnlessCI(t, "Podman needs network and mount namespaces: %v", err)
	}
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for _, dir := range []string{"/run", "/var/lib"} {
		check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}

	p := podmanUser{newUser(t)}
	lib64 := ""
	if _, err := os.Stat("/lib64"); err == nil {
		lib64 = `"/lib64:/lib64:ro", `
	}
	for name, content := range map[string]string{
		"containers.conf": fmt.Sprintf(podmanConfig, lib64, must(os.Executable()), p.dir),
		"storage.conf":    podmanStorage,
		"registries.conf": "",
		// "timeout" ends a container that a killed test has left.
		"image/opt/serve":   "#!/bin/sh\ncd '" + p.dir + "' && exec timeout 300 /opt/vllm serve \"$@\"\n",
		"image/opt/python3": "#!/bin/sh\nexec /opt/vllm --version\n",
	} {
		check(t, os.MkdirAll(filepath.Dir("/run/"+name), 0o755))
		check(t, os.WriteFile("/run/"+name, []byte(content), 0o755))
	}
	check(t, os.Mkdir("/run/bin", 0o755))
	check(t, os.Symlink(podman, "/run/bin/docker"))
	p.env = append(p.env, "PATH=/run/bin:"+os.Getenv("PATH")+":/usr/sbin", "TMPDIR=/run", "CONTAINERS_CONF=/run/containers.conf",
		"CONTAINERS_STORAGE_CONF=/run/storage.conf", "CONTAINERS_REGISTRIES_CONF=/run/registries.conf")
	p.spawn("sh", "-ec", `ip link set lo up; tar -C /run/image -c . | podman import -q -c 'ENTRYPOINT ["/opt/serve"]' `+
		`-c 'ENV PATH=/opt:/usr/bin' -c 'ENV `+inImageVariable+`=1' - localhost/`+scriptedImage).expect(0)
	t.Cleanup(func() {
		if left := p.containers(); len(left) > 0 {
			t.Errorf("the containers %v were left behind", left)
			p.podman("rm", "--all", "--force", "--time", "0")
		}
		// A container whose monitor was killed leaves empty cgroups, which no namespace takes with it.
		for id := range strings.FieldsSeq(p.podman("events", "--stream=false", "--filter", "event=create", "--format", "{{.ID}}")) {
			for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/*"} {
				for _, cgroup := range must(filepath.Glob(root + "/libpod_parent/libpod-" + id)) {
					check(t, os.Remove(cgroup))
				}
			}
		}
	})
	return p
}

func (p podmanUser) podman(args ...string) string {
	p.Helper()
	return strings.TrimSpace(p.spawn("podman", args...).expect(0).stdout.String())
}

// containers names those that exist, running or not.
func (p podmanUser) containers() []string {
	p.Helper()
	return strings.Fields(p.podman("ps", "--all", "--format", "{{.Names}}"))
}
