package plan

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/store"
	"autotune/spaces"
)

// released has the shipped spaces that have changed since the release whose studies did not store theirs.
//
//go:embed released/*.yaml
var released embed.FS

func shippedName(path string) string {
	return strings.TrimSuffix(strings.ToLower(path), ".yaml") + ".yaml"
}

// IsBuiltIn reports whether the space is one of ours.
func (p *Plan) IsBuiltIn() bool { return p.Options.isBuiltIn() }

func (o Options) isBuiltIn() bool {
	_, err := os.Stat(o.Space)
	return errors.Is(err, fs.ErrNotExist) && slices.Contains(spaces.ShippedNames(), shippedName(o.Space))
}

// shippedText is the text of a built-in space as this study has it, or "" for the user's own.
func (o Options) shippedText() string {
	current, _ := spaces.ShippedText(shippedName(o.Space))
	if !o.isBuiltIn() || o.SpaceText != nil && !bytes.Equal(o.SpaceText, current) {
		return ""
	}
	if o.resumed != nil && shippedName(o.resumed.Study.Space) == shippedName(o.Space) {
		if stored := o.resumed.Study.ShippedSpace; stored != "" {
			return stored
		}
		if text, err := released.ReadFile("released/" + shippedName(o.Space)); err == nil {
			return string(text)
		}
	}
	return string(current)
}

// studyIn returns the study that a run in this folder would go on with, or nil. What is wrong with one shows when it is opened.
func studyIn(dir string) *record.Snapshot {
	if state, err := store.Read(dir); err == nil && state.Baseline() != nil {
		return state
	}
	return nil
}

// readAsBegun reads a space. Where the plan resumes a study, it reads it again as that study had it.
func (b *planner) readAsBegun(space *spaces.Space) (*Plan, error) {
	p, err := b.readVariants(space)
	if err != nil || b.lenient {
		return p, err
	}
	current := b.options.shippedText()
	if b.options.resumed = studyIn(p.Dir); b.options.resumed == nil {
		return p, nil
	}
	begun := b.options.shippedText()
	if current == "" {
		for _, side := range append([]*Plan{p}, p.variants...) {
			side.Options.resumed = b.options.resumed
		}
		return p, nil
	}
	if space, err = spaces.Parse(b.options.Space, []byte(begun), os.Environ()); err == nil {
		p, err = b.readVariants(space)
	}
	if err == nil && begun != current {
		p.changes = append(p.changes, "this study goes on with the "+shippedName(b.options.Space)+" that it began with; for this release's, give --study NEW --warm-start "+
			spaces.Command{Args: []string{p.Dir}}.Shell(nil))
	}
	return p, err
}
