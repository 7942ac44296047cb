package all

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"autotune/internal/engine"
	"autotune/spaces"
)

func TestEveryEngineShipsASpace(t *testing.T) {
	for _, e := range engine.All() {
		if space, err := spaces.Load(e.Name+".yaml", nil); err != nil || space.Engine.Value != e.Name {
			t.Errorf("%s: %v", e.Name, err)
		}
	}
}

// Comments may name an engine to give a reason. So may the examples in the commands' help.
func TestNoCodeNamesAnEngineOutsideItsPackage(t *testing.T) {
	// The benchmarks are no part of the program, and one of them runs an engine's own load test.
	exempt, names := map[string]bool{"internal/engine/all": true, "bench": true}, []string{"llama"}
	for _, e := range engine.All() {
		exempt["internal/engine/"+e.Name], names = true, append(names, e.Name)
	}
	engineName := regexp.MustCompile(`(?i)` + strings.Join(names, "|"))
	const root = "../../.."
	files := token.NewFileSet()
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (exempt[name] || entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, path.Join(root, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		hasHelp := path.Dir(name) == "internal/cli"
		ast.Inspect(file, func(node ast.Node) bool {
			var text string
			switch node := node.(type) {
			case *ast.Ident:
				text = node.Name
			case *ast.BasicLit:
				text = node.Value
			}
			isExample := hasHelp && (strings.Contains(text, "  autotune ") || strings.Contains(text, " ") && strings.Contains(text, ".yaml"))
			if engineName.MatchString(text) && !isExample {
				t.Errorf("%s: %s", files.Position(node.Pos()), text)
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
