package deploy

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
)

func (d *draft) noteLeftOut(options []container.Option, format string) {
	var words []string
	for _, option := range options {
		words = append(words, strings.TrimSuffix("--"+option.Name+" "+option.Value, " true"))
	}
	if words != nil {
		d.notef("left out of the %s: %s", format, strings.Join(words, ", "))
	}
}

// hostPath makes a mount's source absolute, as the file may be kept anywhere.
func (d *draft) hostPath(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	d.notef("%s is assumed to be in %s", path, d.Dir)
	return filepath.Join(d.Dir, path)
}

func (d *draft) interpolated(word string) string {
	return d.escapeWord(word, doubleDollars, func(name string) string { return "${" + name + ":?}" })
}

func mapped(words []string, change func(string) string) (changed []string) {
	for _, word := range words {
		changed = append(changed, change(word))
	}
	return changed
}

func (d *draft) compose() (string, error) {
	c, err := d.service()
	if err != nil {
		return "", err
	}
	var environment, volumes object
	for _, entry := range c.env {
		if name, value, isSet := strings.Cut(entry, "="); isSet {
			environment = environment.with(name, d.interpolated(value))
		} else {
			environment = environment.with(name, nil)
		}
	}
	var mounts []string
	for _, mount := range c.mounts {
		if mount.OnHost {
			mount.Source = d.hostPath(mount.Source)
		} else if mount.Source != "" && !slices.ContainsFunc(volumes, func(f field) bool { return f.key == mount.Source }) {
			volumes = volumes.with(mount.Source, object{{"name", mount.Source}}) // or Compose would make one of its own
		}
		mounts = append(mounts, d.interpolated(strings.Trim(mount.Source+":"+mount.Target+":"+strings.Join(mount.Modes, ","), ":")))
	}
	options, networks := d.composeOptions(c.options)
	entry := object{{"image", d.interpolated(c.image)}}.
		with("entrypoint", mapped(c.entrypoint, d.interpolated)).
		with("command", mapped(c.args, d.interpolated)).
		with("environment", environment).
		with("volumes", mounts)
	entry = append(entry, options...).with("deploy", composeGPUs(c.gpus))
	if len(d.Secrets) > 0 {
		d.notef("export %s, or set it in a .env file beside this one", strings.Join(d.Secrets, " and "))
	}
	d.usage = []string{"Run: docker compose -f " + cmp.Or(d.Path, "compose.yaml") + " up -d"}
	return encodeYAML(object{{"services", object{{d.name(), entry}}}}.with("volumes", volumes).with("networks", networks))
}

func (d *draft) composeOptions(options []container.Option) (service, networks object) {
	set := func(key string, value any) {
		service = slices.DeleteFunc(service, func(f field) bool { return f.key == key }).with(key, value)
	}
	lists := map[string][]string{}
	add := func(key, value string) {
		if !slices.Contains(lists[key], value) {
			lists[key] = append(lists[key], value)
		}
		set(key, lists[key])
	}
	var limits object
	var leftOut []container.Option
	for _, option := range options {
		name, value := option.Name, d.interpolated(option.Value)
		switch limit, isLimit := readUlimit(option); {
		case name == "env-file":
			add(container.ComposeLists[name], d.interpolated(d.hostPath(option.Value)))
		case container.ComposeValues[name] != "":
			set(container.ComposeValues[name], value)
		case container.ComposeLists[name] != "":
			add(container.ComposeLists[name], value)
		case container.ComposeSwitches[name] != "":
			set(container.ComposeSwitches[name], value == "true")
		case name == "network" && (value == "host" || value == "bridge" || value == "default"):
			set("network_mode", value)
		case name == "network":
			add("networks", value)
			networks = networks.with(value, object{{"external", true}})
		case isLimit:
			limits = append(slices.DeleteFunc(limits, func(f field) bool { return f.key == limit.key }), limit)
		default:
			leftOut = append(leftOut, option)
		}
	}
	d.noteLeftOut(leftOut, "Compose file")
	if lists["ports"] == nil && networks == nil && !slices.Contains(options, container.Option{Name: "network", Value: "host"}) {
		d.notef("the command publishes no port, so add ports to reach the server from outside")
	}
	return service.with("ulimits", limits), networks
}

// readUlimit reads --ulimit NAME=SOFT[:HARD].
func readUlimit(option container.Option) (field, bool) {
	name, limits, _ := strings.Cut(option.Value, "=")
	softText, hardText, _ := strings.Cut(limits, ":")
	soft, softErr := strconv.Atoi(softText)
	hard, hardErr := strconv.Atoi(cmp.Or(hardText, softText))
	return field{name, object{{"soft", soft}, {"hard", hard}}}, option.Name == "ulimit" && softErr == nil && hardErr == nil
}

func composeGPUs(gpus container.GPURequest) object {
	device := object{{"driver", "nvidia"}, {"capabilities", []string{"gpu"}}}
	switch {
	case gpus.All:
		device = device.with("count", "all")
	case gpus.IDs != nil:
		device = device.with("device_ids", gpus.IDs)
	case gpus.Count > 0:
		device = device.with("count", gpus.Count)
	default:
		return nil
	}
	return object{{"resources", object{{"reservations", object{{"devices", []object{device}}}}}}}
}
