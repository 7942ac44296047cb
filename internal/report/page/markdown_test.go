package page

import (
	"bytes"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	unsafe "github.com/yuin/goldmark/renderer/html"
	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

var tags = regexp.MustCompile(`<[^>]*>`)

// rendered is a document's Markdown as GitHub would show it: its elements, and its text.
func rendered(t rapid.TB, d Document) (elements, text string) {
	var source, out bytes.Buffer
	if err := d.WriteMarkdown(&source); err != nil {
		t.Fatal(err)
	}
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(unsafe.WithUnsafe())).Convert(source.Bytes(), &out); err != nil {
		t.Fatal(err)
	}
	page := strings.NewReplacer("<code>", "", "</code>", "").Replace(out.String())
	return strings.Join(tags.FindAllString(page, -1), ""), strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(page, ""))), " ")
}

func holding(text string) Document {
	table := &Table{Columns: []Column{{Title: text}, {Title: "b"}}}
	table.add(Cell{Text: text, Detail: text}, Cell{Text: text, Code: true})
	blocks := []Block{{Heading: text}, {Text: text}, {Command: text}, {List: []string{text}}, {Table: table}, {Facts: []Fact{{Label: "a", Text: text, Code: true}}}}
	return Document{Title: text, Subtitle: text, Verdict: Verdict{Label: "a", Headline: "b", Figures: []Figure{{Label: text, Value: "1"}}, Blocks: blocks}}
}

func TestAnyTextStaysTextInMarkdown(t *testing.T) {
	pieces := []string{
		"a", "1", "1.", "2)", " ", "\n", "\n\n", "|", `\`, "`", "```", "*", "**", "_", "~~", "#", "# ", "#1", "- ", "+ ", "---", "===", "> ", "!", "[x]", "(y)", ":",
		"<b>", "<!--", "&amp;", "&#35;", "$", "https://example.com", "www.example.com", "me@example.com", "@", ".", "\t",
	}
	const marker = "MARKER"
	wantElements, wantText := rendered(t, holding(marker))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.TrimSpace(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6).Draw(t, "pieces"), ""))
		if text == "" {
			t.Skip()
		}
		elements, got := rendered(t, holding(text))
		if want := strings.ReplaceAll(wantText, marker, strings.Join(strings.Fields(text), " ")); elements != wantElements || got != want {
			t.Fatalf("%q became\n%s\n%s\nwant\n%s\n%s", text, elements, got, wantElements, want)
		}
	})
}
