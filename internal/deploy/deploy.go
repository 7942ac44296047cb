// Package deploy writes a study's result as the files that deploy it, and its trials as CSV.
//
// It needs the stored study alone. Every format hands the server the arguments and environment of the stored command.
// Whatever a format must change or cannot carry becomes a note, and secrets stay references.
package deploy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"autotune/spaces"
)

// Format is a kind of file.
type Format string

// The formats.
const (
	Shell      Format = "shell"
	Config     Format = "config" // of whichever engine the command runs
	Systemd    Format = "systemd"
	Compose    Format = "compose"
	Kubernetes Format = "kubernetes"
	CSV        Format = "csv"
)

// Formats names them all, the default first. An engine's name stands for its config file.
func Formats() []string {
	return slices.Concat([]string{string(Shell)}, configFormats(), []string{string(Systemd), string(Compose), string(Kubernetes), string(CSV)})
}

var otherNames = map[string]Format{"sh": Shell, "script": Shell, "config": Config, "docker-compose": Compose, "k8s": Kubernetes}

// FormatOf returns the format of that name or, with no name, the one that a file's name asks for.
func FormatOf(name, file string) (Format, error) {
	name, file = strings.ToLower(name), strings.ToLower(filepath.Base(file))
	switch extension := filepath.Ext(file); {
	case slices.Contains(Formats(), name) || otherNames[name] != "":
		return cmp.Or(otherNames[name], Format(name)), nil
	case slices.Contains(configFormats(), strings.TrimSuffix(name, "-config")):
		return Format(strings.TrimSuffix(name, "-config")), nil
	case name != "":
		return "", fmt.Errorf("unknown format %q%s", name, cmp.Or(spaces.DidYouMean(name, Formats()), "; the formats are "+strings.Join(Formats(), ", ")))
	case extension == ".csv":
		return CSV, nil
	case extension == ".service":
		return Systemd, nil
	case extension != ".yaml" && extension != ".yml":
		return Shell, nil
	case strings.Contains(file, "compose"):
		return Compose, nil
	}
	return "", fmt.Errorf("choose a YAML format: %s, %s or %s", strings.Join(configFormats(), ", "), Compose, Kubernetes)
}

// Options are what a file needs besides the study.
type Options struct {
	Image string // for a container, in place of the command's or the engine's
	Path  string // of the file, if it has one
	Dir   string // where the command's relative paths begin
	User  string // who runs a service
}

// File is an export, and what its reader must know. The notes are in its opening comment too.
type File struct {
	Text  []byte
	Notes []string
	Run   string // the command that launches with the file, where it holds only part of the launch
}

// draft is a file being written.
type draft struct {
	*Launch
	Options
	usage, notes []string
	run          string
}

func (d *draft) notef(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

// name is what a service or a container is called. With the engine's name alone, a Kubernetes Service would set
// variables that the engine takes for its own.
func (d *draft) name() string { return d.flags.Name + "-server" }

// Write writes the launch in any format but CSV.
func (l *Launch) Write(format Format, options Options) (File, error) {
	if len(l.Argv) == 0 {
		return File{}, errors.New("the study launches no server, so it has no command to export; its trials can be exported as CSV")
	}
	d := &draft{Launch: l, Options: options, notes: slices.Clone(l.Notes)}
	write, ok := map[Format]func() (string, error){Shell: d.script, Systemd: d.unit, Compose: d.compose, Kubernetes: d.kubernetes}[format]
	if !ok {
		write = func() (string, error) { return d.config(format) }
	}
	body, err := write()
	if err != nil {
		return File{}, err
	}
	var text bytes.Buffer
	if format == Shell {
		text.WriteString("#!/bin/sh\n")
	}
	lines := slices.Concat(l.about, d.usage)
	for _, note := range d.notes {
		lines = append(lines, "Note: "+note+".")
	}
	for line := range strings.SplitSeq(strings.Join(lines, "\n"), "\n") {
		text.WriteString(comment(line))
	}
	text.WriteString(body)
	return File{Text: text.Bytes(), Notes: d.notes, Run: d.run}, nil
}

// comment holds nothing that YAML takes for a line's end, and does not end as a line that systemd would continue.
func comment(line string) string {
	line = strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return ' '
		}
		return r
	}, line)
	return strings.TrimRight("# "+line, ` \`) + "\n"
}

const mark = "Written by autotune export"

// IsExport reports whether a file that begins so was written here.
func IsExport(start []byte) bool {
	start = bytes.TrimPrefix(start, []byte("#!/bin/sh\n"))
	begins := func(opening string) bool { return bytes.HasPrefix(start, []byte(opening)) }
	return slices.ContainsFunc([]string{"# " + mark, strings.Join(leadingColumns, ","), "{\n  \"argv\": ["}, begins)
}
