package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"autotune/internal/engine"
)

// configFormats are the engines that read a config file. Each one's name is a format.
func configFormats() (names []string) {
	for _, e := range engine.All() {
		if e.WriteConfig != nil {
			names = append(names, e.Name)
		}
	}
	return names
}

func (d *draft) config(format Format) (string, error) {
	if d.flags.WriteConfig == nil || format != Config && string(format) != d.flags.Name {
		readers := string(format)
		if format == Config {
			readers = strings.Join(configFormats(), " or ")
		}
		return "", fmt.Errorf("only %s reads such a file, and this command runs %s", readers, d.flags.Name)
	}
	file, err := d.flags.WriteConfig(d.flags, d.secrets, cmp.Or(d.Path, "config.yaml"))
	if err != nil {
		return "", err
	}
	var entries object
	for _, entry := range file.Entries {
		entries = append(entries, field{entry.Key, entry.Value})
	}
	secrets := maps.Clone(d.secrets)
	for _, name := range file.Secrets {
		secrets[name] = ""
	}
	d.notes = append(d.notes, file.Notes...)
	var variables []string
	for _, assignment := range file.Command.Env {
		name, _, _ := strings.Cut(assignment, "=")
		variables = append(variables, name)
	}
	if variables != nil {
		d.notef("the file cannot set variables, so these stay on the command line: %s", strings.Join(variables, ", "))
	}
	d.run = file.Command.Shell(secrets)
	d.usage = []string{"Run: " + d.run}
	return encodeYAML(entries)
}
