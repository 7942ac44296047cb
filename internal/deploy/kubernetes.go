package deploy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
	"autotune/internal/device"
)

// pod gathers the parts of a Deployment's one pod.
type pod struct {
	*draft
	spec, container, security object
	volumes, mounts           []object
	// holders names the variable that holds each secret: its own name, unless the command gives that another value.
	holders map[string]string
}

func (d *draft) kubernetes() (string, error) {
	c, err := d.service()
	if err != nil {
		return "", err
	}
	p := &pod{draft: d, holders: map[string]string{}}
	gpus := p.gpuCount(c)
	env := p.environment(c.env, gpus > 0)
	p.container = object{{"name", d.name()}, {"image", c.image}}.
		with("command", mapped(c.entrypoint, p.expanded)).
		with("args", mapped(c.args, p.expanded)).
		with("env", env)
	if port, err := strconv.Atoi(c.port); err == nil {
		p.container = p.container.with("ports", []object{{{"name", "http"}, {"containerPort", port}}})
		probe := object{{"tcpSocket", object{{"port", "http"}}}}
		if c.readyPath != "" {
			probe = object{{"httpGet", object{{"path", c.readyPath}, {"port", "http"}}}, {"timeoutSeconds", 20}}
		}
		p.container = p.container.with("readinessProbe", probe)
	}
	if gpus > 0 {
		p.container = p.container.with("resources", object{{"limits", object{{"nvidia.com/gpu", gpus}}}})
	}
	for _, mount := range c.mounts {
		p.mount(mount)
	}
	p.apply(c.options)
	server := p.container.with("securityContext", p.security).with("volumeMounts", p.mounts)
	labels := object{{"app", d.name()}}
	d.usage = []string{"Run: kubectl apply -f " + cmp.Or(d.Path, "deployment.yaml") + ", or copy the container into a workload of your own."}
	return encodeYAML(object{
		{"apiVersion", "apps/v1"}, {"kind", "Deployment"}, {"metadata", object{{"name", d.name()}}},
		{"spec", object{
			{"replicas", 1},
			{"strategy", object{{"type", "Recreate"}}}, // a rolling update would wait for GPUs that the old pod holds
			{"selector", object{{"matchLabels", labels}}},
			{"template", object{{"metadata", object{{"labels", labels}}}, {"spec", p.spec.with("containers", []object{server}).with("volumes", p.volumes)}}},
		}},
	})
}

func (p *pod) expanded(word string) string {
	return p.escapeWord(word, doubleDollars, func(name string) string { return "$(" + p.holders[name] + ")" })
}

func (p *pod) gpuCount(c *service) int {
	switch gpus := c.gpus; {
	case gpus.IDs != nil:
		p.notef("the cluster picks the GPUs, instead of %s", strings.Join(gpus.IDs, ", "))
		return len(gpus.IDs)
	case gpus.All || gpus.Count == 0 && slices.Contains(c.options, container.Option{Name: "runtime", Value: "nvidia"}):
		return max(p.gpusNeeded(), 1)
	}
	return c.gpus.Count
}

// environment puts the secrets first, as $(NAME) sees only the variables before it.
func (p *pod) environment(entries []string, hasGPUs bool) (env []object) {
	var keys []string
	fromSecret := func(variable, key string, optional bool) {
		reference := object{{"name", p.name()}, {"key", key}}
		if optional {
			reference = reference.with("optional", true)
		}
		env, keys = append(env, object{{"name", variable}, {"valueFrom", object{{"secretKeyRef", reference}}}}), append(keys, key)
	}
	for _, name := range p.Secrets {
		p.holders[name] = name
		if slices.ContainsFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, name+"=") && entry != name+"=${"+name+"}" }) {
			p.holders[name] = "AUTOTUNE_SECRET_" + name
		}
		fromSecret(p.holders[name], name, false)
	}
	for _, entry := range entries {
		switch name, value, isSet := strings.Cut(entry, "="); {
		case p.holders[name] == name:
		case hasGPUs && (name == device.VisibleVariable || name == device.RuntimeVariable):
			p.notef("left out %s: the cluster picks the GPUs", entry)
		case isSet:
			env = append(env, object{{"name", name}, {"value", p.expanded(value)}})
		default:
			fromSecret(name, name, true)
		}
	}
	if keys != nil {
		literals := mapped(keys, func(key string) string { return fmt.Sprintf(`--from-literal=%s="$%[1]s"`, key) })
		p.notef("first make the secret (kubectl create secret generic %s %s)", p.name(), strings.Join(literals, " "))
	}
	return env
}

func (p *pod) mount(mount container.Mount) {
	source := field{"emptyDir", object{}}
	if mount.OnHost {
		path := p.hostPath(mount.Source)
		source = field{"hostPath", object{{"path", path}}}
		p.notef("%s must be on the pod's node; or put a volume of your own instead", path)
	} else if mount.Source != "" {
		claim := strings.ToLower(strings.ReplaceAll(mount.Source, "_", "-"))
		source = field{"persistentVolumeClaim", object{{"claimName", claim}}}
		p.notef("make a PersistentVolumeClaim %s for the volume %s", claim, mount.Source)
	}
	if others := slices.DeleteFunc(slices.Clone(mount.Modes), func(mode string) bool { return mode == "ro" || mode == "rw" }); len(others) > 0 {
		p.notef("left out %s of the volume at %s", strings.Join(others, ","), mount.Target)
	}
	p.addVolume(mount.Target, source, slices.Contains(mount.Modes, "ro"))
}

func (p *pod) addVolume(target string, source field, readOnly bool) {
	name := field{"name", fmt.Sprint("volume-", len(p.volumes)+1)}
	mount := object{name, {"mountPath", target}}
	if readOnly {
		mount = mount.with("readOnly", true)
	}
	p.volumes, p.mounts = append(p.volumes, object{name, source}), append(p.mounts, mount)
}

var (
	dockerSize = regexp.MustCompile(`^(?i)(\d+(?:\.\d+)?)(?:([kmgt])i?)?b?$`)
	numericIDs = regexp.MustCompile(`^(\d{1,9})(?::(\d{1,9}))?$`)
)

// apply carries over the options of "docker run" that a pod has a place for. The last of each wins.
func (p *pod) apply(options []container.Option) {
	var leftOut []container.Option
	var sharedMemory object
	var capabilities []string
	for i, option := range options {
		name, value := option.Name, option.Value
		size, ids := dockerSize.FindStringSubmatch(value), numericIDs.FindStringSubmatch(value)
		switch repeated := slices.ContainsFunc(options[i+1:], func(later container.Option) bool { return later.Name == name }); {
		case name == "cap-add":
			capabilities = append(capabilities, strings.TrimPrefix(strings.ToUpper(value), "CAP_"))
		case name == "publish":
			p.notef("put a Service in front of the pod, instead of publishing %s", value)
		case repeated:
			leftOut = append(leftOut, option)
		case name == "ipc" && value == "host": // it is there for a large /dev/shm, which a pod gets so
			if sharedMemory == nil {
				sharedMemory = object{{"medium", "Memory"}}
			}
		case name == "shm-size" && size != nil:
			if size[2] != "" {
				size[2] = strings.ToUpper(size[2]) + "i"
			}
			sharedMemory = object{{"medium", "Memory"}, {"sizeLimit", size[1] + size[2]}}
		case name == "network" && value == "host":
			p.spec = p.spec.with("hostNetwork", true)
		case name == "workdir":
			p.container = p.container.with("workingDir", value)
		case name == "privileged":
			p.security = p.security.with("privileged", value == "true")
		case name == "read-only":
			p.security = p.security.with("readOnlyRootFilesystem", value == "true")
		case name == "user" && ids != nil:
			for i, key := range []string{"runAsUser", "runAsGroup"} {
				if id, err := strconv.Atoi(ids[i+1]); err == nil {
					p.security = p.security.with(key, id)
				}
			}
		default:
			leftOut = append(leftOut, option)
		}
	}
	p.security = p.security.with("capabilities", object{}.with("add", capabilities))
	if sharedMemory != nil && !slices.ContainsFunc(p.mounts, func(mount object) bool { return mount[1].value == "/dev/shm" }) {
		p.addVolume("/dev/shm", field{"emptyDir", sharedMemory}, false)
	}
	p.noteLeftOut(leftOut, "pod")
}
