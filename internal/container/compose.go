package container

// The options of "docker run" that Compose has under a key: with one value, a list of them, or as a switch.
var (
	ComposeValues = map[string]string{
		"name": "container_name", "restart": "restart", "ipc": "ipc", "shm-size": "shm_size", "user": "user", "workdir": "working_dir",
		"hostname": "hostname", "runtime": "runtime", "memory": "mem_limit", "cpus": "cpus", "cpuset-cpus": "cpuset", "pid": "pid",
		"platform": "platform", "pull": "pull_policy", "stop-signal": "stop_signal",
	}
	ComposeLists = map[string]string{
		"publish": "ports", "expose": "expose", "env-file": "env_file", "device": "devices", "cap-add": "cap_add", "cap-drop": "cap_drop",
		"security-opt": "security_opt", "group-add": "group_add", "add-host": "extra_hosts", "dns": "dns", "label": "labels", "tmpfs": "tmpfs",
	}
	ComposeSwitches = map[string]string{"privileged": "privileged", "init": "init", "read-only": "read_only", "tty": "tty", "interactive": "stdin_open"}
)
