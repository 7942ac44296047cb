package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"autotune/launcher"
)

// sshHost is a real sshd on loopback, behind a proxy whose connections a test can cut.
type sshHost struct {
	home string

	mu          sync.Mutex
	unplugged   bool
	connections []net.Conn
}

// withSSH starts a host for each name, and gives the user an ssh configuration that reaches them. The hosts have
// the user's folder, and an environment of their own, to which the settings add.
func (u *user) withSSH(settings map[string]string, names ...string) map[string]*sshHost {
	paths := needs(u, "openssh-server", "sshd", "ssh", "ssh-keygen")
	admin := newUserIn(u.TB, must(filepath.EvalSymlinks(u.TempDir())))
	if os.Geteuid() == 0 {
		check(u, os.MkdirAll("/run/sshd", 0o755)) // where it drops its privileges
	}
	admin.spawn(paths[2], "-q", "-t", "ed25519", "-N", "", "-f", "key").expect(0)
	hosts, config := map[string]*sshHost{}, ""
	for _, name := range names {
		h, port := &sshHost{home: filepath.Join(admin.dir, name)}, must(launcher.FreePort())
		check(u, os.Mkdir(h.home, 0o700))
		admin.write(name+"/.bashrc", "printf 'Welcome to %s\\nNo news' "+name)
		admin.write(name+".conf", fmt.Sprintf("ListenAddress 127.0.0.1:%d\nHostKey %[2]s/key\nAuthorizedKeysFile %[2]s/key.pub\nPidFile none\nStrictModes no\nUsePAM no\n"+
			"SetEnv HOME=%[3]s TMPDIR=%[3]s HOST_NAME=%[4]s %[5]s %[6]s\n", port, admin.dir, h.home, name, cmp.Or(settings[name], "CUDA_VISIBLE_DEVICES="), u.owner.Env()))
		daemon := admin.spawn(paths[0], "-D", "-e", "-f", filepath.Join(admin.dir, name+".conf"))
		await(u, "sshd listens", time.Minute, func() bool { return strings.Contains(daemon.stderr.String(), "listening") })
		proxy := must(net.Listen("tcp", "127.0.0.1:0"))
		u.Cleanup(func() { proxy.Close(); h.unplug() })
		go h.forward(proxy, port)
		hosts[name] = h
		config += fmt.Sprintf("Host %s\n  Port %d\n", name, proxy.Addr().(*net.TCPAddr).Port)
	}
	admin.write("known", "any "+admin.read("key.pub"))
	// What people set for their own logins must do no harm.
	admin.write("config", config+fmt.Sprintf("Host *\n  HostName 127.0.0.1\n  HostKeyAlias any\n  IdentityFile %[1]s/key\n  UserKnownHostsFile %[1]s/known\n  RequestTTY force\n  RemoteCommand tmux\n", admin.dir))
	// ssh looks for its configuration in the account's home, whatever HOME says.
	check(u, os.WriteFile(filepath.Join(admin.dir, "ssh"), fmt.Appendf(nil, "#!/bin/sh\nexec %s -F '%s/config' \"$@\"\n", paths[1], admin.dir), 0o755))
	u.env = append(u.env, "PATH="+admin.dir+":"+binDir+":"+os.Getenv("PATH"))
	return hosts
}

func (h *sshHost) forward(proxy net.Listener, port int) {
	for {
		near, err := proxy.Accept()
		if err != nil {
			return
		}
		h.mu.Lock()
		if far, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err != nil {
			near.Close()
		} else {
			h.connections = append(h.connections, near, far)
			go func() { _, _ = io.Copy(near, far); near.Close() }()
			go func() { _, _ = io.Copy(far, near); far.Close() }()
		}
		unplugged := h.unplugged
		h.mu.Unlock()
		if unplugged {
			h.cut()
		}
	}
}

// cut ends the connections that are open.
func (h *sshHost) cut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, connection := range h.connections {
		connection.Close()
	}
	h.connections = nil
}

// unplug ends the later ones too.
func (h *sshHost) unplug() {
	h.mu.Lock()
	h.unplugged = true
	h.mu.Unlock()
	h.cut()
}

func TestCutConnectionCostsOnlyItsTrial(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	hosts := u.withSSH(nil, "near", "far")
	tuner := u.tune(5, "--ssh", "near", "--ssh", "far")
	u.awaitMeasuring(3)
	hosts["near"].cut()
	if again := u.awaitMeasuring(4)[3]; again.node != "near" {
		t.Errorf("the trial ran again on %s", again.node)
	}
	hosts["far"].unplug()
	await(t, "the study finds the host gone", time.Minute, func() bool { return strings.Contains(tuner.stderr.String(), "could not be started") })
	u.openGate()
	tuner.expect(0)
	u.expectMeasured(5, 2)
}

func TestBinaryIsCopiedOnceAndHostsAreChecked(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	hosts := u.withSSH(map[string]string{"newer": "SCRIPTED_VERSION=0.33.0 CUDA_VISIBLE_DEVICES="}, "box", "newer")
	u.openGate()
	u.tune(1, "--ssh", "box").expect(0, "copying autotune")
	copies := must(filepath.Glob(hosts["box"].home + "/.cache/autotune/bin/*"))
	if said := u.tune(2, "--ssh", "box").expect(0).stderr.String(); strings.Contains(said, "copying") || len(copies) != 1 {
		t.Fatalf("%v\n%s", copies, said)
	}
	u.tune(3, "--ssh", "box", "--ssh", "newer").expect(2, "newer has vllm 0.33.0, and box has 0.32.0")

	check(t, os.WriteFile(copies[0], []byte("#!/bin/sh\necho '{\"v\":2,\"hello\":{\"release\":\"v0.0.1\"}}'; cat"), 0o755))
	u.tune(3, "--ssh", "box").expect(2, "it runs autotune v0.0.1")
	// As on a host whose C library is too old for our build.
	check(t, os.WriteFile(copies[0], []byte("#!/bin/sh\necho 'GLIBC_2.99 not found' >&2; exit 1"), 0o755))
	u.tune(3, "--ssh", "box").expect(2, "GLIBC_2.99", "Install autotune")
	check(t, errors.Join(os.MkdirAll(hosts["box"].home+"/go/bin", 0o755), os.Symlink(binDir+"/autotune", hosts["box"].home+"/go/bin/autotune")))
	u.tune(3, "--ssh", "box").expect(0)

	hosts["box"].unplug()
	u.tune(4, "--ssh", "box").expect(1, "--ssh box:")
	u.start("check", "--space", "space.yaml", "--ssh", "box").expect(0)
}

func TestWorkloadFileIsSentToAHostThatLacksIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	hosts := u.withSSH(nil, "box")
	u.write("space.yaml", "command: vllm serve m\nparams: {max-num-seqs: [1, 2]}\nobjective: p50-ttft")
	u.write("prompts.jsonl", strings.Repeat(`{"prompt": "a private question`+strings.Repeat(" and more", 50)+`"}`+"\n", 5000))
	// This names the file here, and nothing for a process that did not inherit it.
	script := "exec 9<prompts.jsonl; ln -s /proc/self/fd/9 mine.jsonl; exec autotune --space space.yaml --study study --trials 2 --confirm 0 --ssh box --workload mine.jsonl --requests 3 --output-tokens 2 --concurrency 1"
	u.spawn("sh", "-c", script).expect(0)
	expectContains(t, u.read("bodies.log"), "a private question")
	await(t, "the copy is gone", time.Minute, func() bool { return len(must(filepath.Glob(hosts["box"].home+"/autotune-files*"))) == 0 })
}
