package container

import (
	"crypto/sha256"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"autotune/spaces"
)

// Mount is a folder or file of the host, or else a named or anonymous volume.
type Mount struct {
	Source, Target string
	OnHost         bool
	Modes          []string // such as ro
	Partial        bool     // its --mount says more than these fields hold
}

// Mount reads a -v or a --mount.
func (o Option) Mount() (m Mount, ok bool) {
	switch o.Name {
	case "volume":
		parts := strings.SplitN(o.Value, ":", 3)
		if len(parts) == 1 {
			return Mount{Target: o.Value}, true
		}
		m = Mount{Source: parts[0], Target: parts[1], OnHost: strings.Contains(parts[0], "/") || strings.HasPrefix(parts[0], ".")}
		if len(parts) == 3 {
			m.Modes = strings.Split(parts[2], ",")
		}
		return m, true
	case "mount":
		for field := range strings.SplitSeq(o.Value, ",") {
			switch key, value, _ := strings.Cut(field, "="); key {
			case "type":
				m.OnHost, m.Partial = value == "bind", m.Partial || value != "bind" && value != "volume"
			case "source", "src":
				m.Source = value
			case "target", "dst", "destination":
				m.Target = value
			case "readonly", "ro":
				if value != "false" && value != "0" {
					m.Modes = []string{"ro"}
				}
			default:
				m.Partial = true
			}
		}
		return m, true
	}
	return m, false
}

// HostPath returns where a file that the command's server opens lies on this machine, or "" if it is in an image.
func HostPath(command spaces.Command, file string) string {
	r, ok := Parse(command.Args)
	if !ok {
		return file
	}
	found, deepest := "", -1
	for _, option := range r.options {
		m, _ := option.Mount()
		target := path.Clean(m.Target)
		if rest, under := strings.CutPrefix(path.Clean(file)+"/", target+"/"); m.OnHost && under && len(target) >= deepest {
			found, deepest = filepath.Join(m.Source, rest), len(target)
		}
	}
	return found
}

// WithoutMount removes what is mounted at a path in the container.
func (r Run) WithoutMount(target string) Run {
	return r.withoutWhere(func(option written) bool {
		m, isMount := option.Mount()
		return isMount && m.Target == target
	})
}

// HomeCache is where an image's root user keeps what it downloads and compiles.
const HomeCache = "/root/.cache"

// Keeping mounts a volume on a folder, so that it outlives the container, unless the command mounts it or a folder above it.
// It returns the volume's name, or "". Each image has its own, as a new volume starts with what the image holds there.
func (r Run) Keeping(dir string) (_ Run, volume string) {
	for _, option := range r.options {
		m, isMount := option.Mount()
		if option.Name == "tmpfs" {
			m.Target, _, _ = strings.Cut(option.Value, ":")
			isMount = true
		}
		if isMount && strings.HasPrefix(dir+"/", path.Clean(m.Target)+"/") || option.Name == "volumes-from" {
			return r, ""
		}
	}
	digest := sha256.Sum256([]byte(r.Image + "\x00" + r.Value("user") + "\x00" + dir))
	volume = fmt.Sprintf("autotune-cache-%x", digest[:4])
	return r.With("-v", volume+":"+dir), volume
}
