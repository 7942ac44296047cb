package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/internal/engine"
)

// machineVariables point into this machine's installation, and would break an image's.
var machineVariables = []string{"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "HOME"}

// containerize writes a bare command as the "docker run" that does the same.
func (d *draft) containerize() (container.Run, error) {
	f, gpus := d.flags, d.gpusNeeded()
	run := container.Run{Client: []string{"docker", "run"}, Image: d.Image}
	start, isEngine := f.CLI.Find(d.Argv)
	switch {
	case run.Image != "":
	case !isEngine:
		return run, errors.New("no known image contains this command's program; give one with --image")
	case f.Image.Name == nil:
		return run, fmt.Errorf("no image is known for %s; give one with --image", f.Name)
	default:
		var sameVersion bool
		if run.Image, sameVersion = f.Image.Name(f, gpus); !sameVersion {
			d.notef("no image is known for the version that was tuned, so this is the newest, which may differ; give one with --image")
		}
	}
	args, workdir := d.Argv, d.Dir
	if isEngine {
		args = slices.Concat(d.programInImage(args[:start]), args[start:])
		if f.Image.Workdir != "" && f.Image.Serves(run.Image) {
			args[0], workdir = filepath.Join(f.Image.Workdir, args[0]), f.Image.Workdir
		}
	}
	for _, assignment := range d.command.Env {
		if name, _, _ := strings.Cut(assignment, "="); slices.Contains(machineVariables, name) {
			d.notef("left out %s: the image has its own", name)
		} else {
			run = run.WithEnv(assignment)
		}
	}
	paths := d.localPaths()
	run = d.mountPaths(run, paths, workdir)
	if model := f.Model(); model != "" && !slices.Contains(paths, model) {
		d.notef("each new container downloads %s, unless you mount a cache at /root/.cache", model)
	}
	if list, _ := d.command.Getenv(device.VisibleVariable); gpus > 0 && list != "" {
		run = run.With("--gpus", "all") // of which the variable picks the same ones
	} else if gpus > 0 {
		run = run.With("--gpus", strconv.Itoa(gpus))
	}
	if f.Image.HostIPC {
		run = run.With("--ipc", "host")
	}
	run.Args = args[1:]
	return run.With("-p", d.portMapping()).With("--entrypoint", args[0]), nil
}

// gpusNeeded goes by the flags where no GPU was watched, as without NVML.
func (d *draft) gpusNeeded() int {
	named, isSet := device.Named(d.command)
	switch {
	case isSet && named == 0 || d.flags.OnCPU():
		return 0
	case d.gpus > 0:
		return d.gpus
	case d.flags.TakesAllGPUs():
		return named
	}
	return d.flags.Parallelism().GPUs()
}

// programInImage leaves out the wrappers and folders of this machine.
func (d *draft) programInImage(program []string) []string {
	first := len(program) - 1
	for ; first > 0; first-- {
		if _, found := d.flags.CLI.Find(program[first:]); found {
			break
		}
	}
	inImage := slices.Clone(program[first:])
	if module := slices.Index(program, "-m"); module > 0 && module >= first-1 {
		if first = slices.IndexFunc(program, engine.IsPython); first < 0 {
			first = module - 1
		}
		inImage = append([]string{"python3"}, program[first+1:]...)
	}
	inImage[0] = filepath.Base(inImage[0])
	if !slices.Equal(inImage, program) {
		d.notef("the image runs %q instead of %q", strings.Join(inImage, " "), strings.Join(program, " "))
	}
	return inImage
}

// portMapping publishes the container's port where the bare server listened, and no wider.
func (d *draft) portMapping() string {
	port := d.port()
	switch host := d.host(); {
	case host == "localhost":
		return "127.0.0.1:" + port + ":" + port
	case net.ParseIP(host) != nil && !net.ParseIP(host).IsUnspecified():
		return net.JoinHostPort(host, port) + ":" + port
	}
	return port + ":" + port
}

var (
	namesPath  = regexp.MustCompile(`(?i)(model|path|dir|file|template|lora|modules|mmproj|config|tokenizer|home|cache|root)(-draft)?$`)
	pathShaped = regexp.MustCompile(`^\.{0,2}/[^\n:]*$|^[^\n:]*\.(gguf|ya?ml|jinja|py)$`)
	pathInJSON = regexp.MustCompile(`"(?:model|path|lora_path)"\s*:\s*"([^"\\]+)"`)
)

// localPaths lists the files and folders of this machine that a bare command names. One that is absent is known by
// its looks.
func (d *draft) localPaths() (paths []string) {
	f := d.flags
	consider := func(name, value string) {
		isPath := namesPath.MatchString(name) && !strings.HasSuffix(name, "root-path") // a root path is a URL's
		if !isPath || strings.ContainsAny(value, ":\n") || value == "" || slices.Contains(paths, value) {
			return
		}
		if _, err := os.Stat(under(d.Dir, value)); err == nil || pathShaped.MatchString(value) {
			paths = append(paths, value)
		}
	}
	if _, isEngine := f.CLI.Find(d.Argv); !isEngine {
		for _, word := range d.Argv[1:f.FlagsStart(d.Argv)] {
			consider("file", word)
		}
	}
	for _, a := range f.GreedyArguments(d.command) {
		for _, value := range a.Values {
			for _, match := range pathInJSON.FindAllStringSubmatch(value, -1) {
				consider("path", match[1])
			}
			if _, path, named := strings.Cut(value, "="); named && strings.Contains(a.Name, "lora") {
				value = path
			}
			consider(engine.WithKey(cmp.Or(a.Flag.ID, "model"), a.Key), value)
		}
	}
	consider("model", f.Model())
	for _, assignment := range d.command.Env {
		if name, value, _ := strings.Cut(assignment, "="); !slices.Contains(machineVariables, name) {
			consider(name, value)
		}
	}
	return paths
}

func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// needsFolder matches the end of a path that is of no use without the files around it: one shard of a model, or a
// snapshot in Hugging Face's cache, which holds only links.
var needsFolder = regexp.MustCompile(`/[^/]*-\d{5}-of-\d{5}\.gguf$|/snapshots/[0-9a-f]{40}(/.*)?$`)

// mountPaths puts each path where the unchanged command will look for it.
func (d *draft) mountPaths(run container.Run, paths []string, workdir string) container.Run {
	for _, path := range paths {
		volume := needsFolder.ReplaceAllString(under(d.Dir, path), "") + ":" + needsFolder.ReplaceAllString(under(workdir, path), "")
		if !slices.Contains(run.Values("volume"), volume) {
			run = run.With("-v", volume)
		}
		if !filepath.IsAbs(path) && run.Value("workdir") == "" {
			run = run.With("--workdir", workdir)
			d.notef("relative paths are resolved from %s", d.Dir)
		}
	}
	return run
}
