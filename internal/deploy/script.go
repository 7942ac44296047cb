package deploy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"autotune/internal/container"
	"autotune/spaces"
)

func (d *draft) script() (string, error) {
	var text strings.Builder
	for _, name := range d.Secrets {
		fmt.Fprintf(&text, ": \"${%s:?is a secret that this script does not hold; export it}\"\n", name)
	}
	// Not "export", which would change a secret of the same name before the arguments use it.
	for _, assignment := range d.command.Env {
		text.WriteString(spaces.Command{Env: []string{assignment}}.Shell(d.secrets) + " \\\n")
	}
	lines := byFlag(d.Argv, func(arg string) string { return spaces.Command{Args: []string{arg}}.Shell(d.secrets) })
	text.WriteString("exec " + strings.Join(append(lines, `"$@"`), continuation) + "\n")
	if paths := d.relativePaths(); len(paths) > 0 {
		d.notef("run this in the folder where the study ran, as it has relative paths: %s", strings.Join(paths, ", "))
	}
	return text.String(), nil
}

// relativePaths lists what the command finds only from the right folder.
func (d *draft) relativePaths() (paths []string) {
	if strings.Contains(d.Argv[0], "/") {
		paths = append(paths, d.Argv[0])
	}
	if _, inContainer := container.Parse(d.Argv); !inContainer {
		paths = append(paths, d.localPaths()...)
	}
	return slices.DeleteFunc(paths, filepath.IsAbs)
}
