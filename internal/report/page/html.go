package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
)

var (
	// Style is the style sheet of the report, and the base of the dashboard's.
	//go:embed page.css
	Style string
	// Script works the copy buttons. The report has no other.
	//go:embed copy.js
	Script string
	//go:embed page.html
	source string

	reportTemplates = Templates()
)

// Templates returns the parts of a document, such as "verdict", "section" and "table", for a page to add its own to.
func Templates() *template.Template {
	// A command is set word by word, as a line would else break within --flag.
	words := func(command string) []string { return strings.SplitAfter(command, " ") }
	return template.Must(template.New("").Funcs(template.FuncMap{"words": words}).Parse(source))
}

// Policy is the report's content security policy: nothing runs or loads but its own style sheet and script.
func Policy() string {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return base64.StdEncoding.EncodeToString(sum[:])
	}
	return fmt.Sprintf("default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; base-uri 'none'; form-action 'none'", hash(Style), hash(Script))
}

// WriteHTML writes the document as one file that needs no other.
func (d Document) WriteHTML(w io.Writer) error {
	return reportTemplates.ExecuteTemplate(w, "report", struct {
		Document
		Policy string
		Style  template.CSS
		Script template.JS
	}{d, Policy(), template.CSS(Style), template.JS(Script)})
}
