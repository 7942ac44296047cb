package export

import (
	"cmp"
	"maps"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

// faithfulNumber is one that Python prints as it was written. Any other stays text, as 010 or 1e3 must.
var faithfulNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,17}|(0|[1-9]\d{0,8})\.\d{0,3}[1-9])$`)

func (d *draft) config() (string, error) {
	file, err := d.engine.AsConfig(d.command, d.secrets, cmp.Or(d.Path, "config.yaml"))
	if err != nil {
		return "", err
	}
	var entries object
	for _, entry := range file.Entries {
		var value any = entry.Values
		switch {
		case len(entry.Values) == 0:
			value = true
		case len(entry.Values) == 1 && faithfulNumber.MatchString(entry.Values[0]):
			value = &yaml.Node{Kind: yaml.ScalarNode, Value: entry.Values[0]}
		case len(entry.Values) == 1:
			value = entry.Values[0]
		}
		entries = append(entries, field{entry.Key, value})
	}
	document := nodeOf(entries)
	document.Content = append(document.Content, file.Inherited...)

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
	return encodeYAML(document)
}
