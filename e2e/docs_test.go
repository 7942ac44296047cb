package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// docPages returns the text of the README and of each page in docs/, by path.
func docPages() map[string]string {
	pages := map[string]string{}
	for _, path := range append(must(filepath.Glob("../docs/*.md")), "../README.md") {
		pages[path] = string(must(os.ReadFile(path)))
	}
	return pages
}

func TestDocsHaveNoBrokenLinks(t *testing.T) {
	pages := docPages()
	link, heading, dropped := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			found := match[2] == ""
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == match[2]
			}
			if _, err := os.Stat(target); err != nil || !found {
				t.Errorf("%s: broken link %s", path, match[0])
			}
		}
	}
}

func TestDocsAndHelpNameTheSameFlags(t *testing.T) {
	t.Parallel()
	u, all := newUser(t), ""
	for _, text := range docPages() {
		all += text
	}
	helps := map[string]string{"": u.start("--help").expect(0).stdout.String()}
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(helps[""], -1) {
		helps[command[1]] = u.start(command[1], "--help").expect(0).stdout.String()
	}
	for command, help := range helps {
		for _, flag := range regexp.MustCompile(`(?m)^ +(?:-(\w), )?--([\w-]+)`).FindAllStringSubmatch(help, -1) {
			// A workload's keys are flags too, and are listed without their dashes.
			if named := regexp.MustCompile("(--|`)"+flag[2]+`\b`).MatchString(all) || flag[1] != "" && strings.Contains(all, "`-"+flag[1]); !named {
				t.Errorf("no page names --%s of autotune %s", flag[2], command)
			}
		}
	}
	// Up to a quote, a pipe, a comment or "--", after which the words are another program's.
	examples := regexp.MustCompile("(?m)(?:^|[`$] ?)autotune ([a-z]*)((?: ?(?:--?[a-z][^ '`\n]*|[^-'`|#\n ][^ '`\n]*))*)").FindAllStringSubmatch(all, -1)
	for _, example := range examples {
		for _, flag := range regexp.MustCompile(`--[\w-]+`).FindAllString(example[2], -1) {
			if !regexp.MustCompile(flag + `\s`).MatchString(helps[example[1]]) {
				t.Errorf("%s: there is no %s", example[0], flag)
			}
		}
	}
	if len(helps) < 15 || len(examples) < 50 {
		t.Errorf("only %d commands and %d examples were found", len(helps), len(examples))
	}
}
