package e2e

import (
	"cmp"
	"database/sql"
	"encoding/csv"
	"encoding/gob"
	"encoding/json"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"autotune/internal/store"
)

// testdata/released has a folder for each release, with what it stored and golden files of what it printed.
// These are never edited. To add a release: go test ./e2e -run Released -record BINARY

// forEachReleased runs a parallel subtest for each folder under testdata/released that has a file matching the pattern.
func forEachReleased(t *testing.T, pattern string, test func(t *testing.T, dir string)) {
	t.Parallel()
	const root = "testdata/released/"
	files := must(filepath.Glob(root + pattern))
	if len(files) == 0 {
		t.Fatalf("nothing matches %s", root+pattern)
	}
	for _, file := range files {
		t.Run(strings.TrimPrefix(filepath.Dir(file), root), func(t *testing.T) {
			t.Parallel()
			test(t, filepath.Dir(file))
		})
	}
}

// restore copies a fixture's files into the user's folder. Databases and submissions are kept as text, and are rebuilt.
// Changes are old and new texts in turn.
func (u *user) restore(fixture string, changes ...string) {
	change := strings.NewReplacer(append(changes, fixtureDir, u.dir)...).Replace
	root := os.DirFS(filepath.Join(fixture, "files"))
	check(u, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path, text := filepath.Join(u.dir, name), change(string(must(fs.ReadFile(root, name))))
		switch {
		case entry.Name() == "study.sql":
			path = filepath.Join(filepath.Dir(path), "study.db")
			writeFile(u, path, "")
			db := must(sql.Open("sqlite", path+"?_pragma=synchronous(OFF)"))
			defer db.Close()
			_, err = db.Exec(text)
		case filepath.Dir(name) == "autotune/secrets":
			writeFile(u, path, encodeSubmission(text))
		default:
			writeFile(u, path, text)
		}
		return err
	}))
}

// storedSubmission has the fields that 81b9f1f keeps, as gob, in a daemon's secrets folder.
type storedSubmission struct {
	Args           []string
	Dir, SpaceText string
	Env            map[string]string
	Hooks          struct{ Webhook, OnEnd string }
}

func encodeSubmission(text string) string {
	var submission storedSubmission
	must(0, json.Unmarshal([]byte(text), &submission))
	var encoded strings.Builder
	must(0, gob.NewEncoder(&encoded).Encode(submission))
	return encoded.String()
}

// withRestoredGPUs loads the stub driver if the fixture has readings for it.
func (u *user) withRestoredGPUs() {
	if u.read("gpus.state") == "" {
		return
	}
	if !build.Default.CgoEnabled {
		u.Skip("reading GPUs needs cgo")
	}
	u.withStubDriver()
}

// storedRecords returns the JSON of a study, and then that of each trial.
func storedRecords(t testing.TB, dir string) (records []string) {
	db := must(sql.Open("sqlite", filepath.Join(dir, "study.db")))
	defer db.Close()
	rows, err := db.Query("SELECT 0 AS number, record FROM study UNION ALL SELECT id, record FROM trials ORDER BY number")
	check(t, err)
	defer rows.Close()
	for rows.Next() {
		var record string
		check(t, rows.Scan(new(int), &record))
		records = append(records, record)
	}
	check(t, rows.Err())
	return records
}

// result is a command's exit status, and its standard output if that is JSON.
type result struct {
	Status int             `json:"status"`
	Output json.RawMessage `json:"output,omitempty"`
}

func (j *job) result() result {
	r := result{Status: j.wait().cmd.ProcessState.ExitCode()}
	if output := []byte(j.stdout.String()); json.Valid(output) {
		r.Output = output
	}
	return r
}

// No command prints every stored field, so this reads the records and encodes them again.
func TestReleasedStudiesLoseNoStoredField(t *testing.T) {
	forEachReleased(t, "*/*/runs.json", func(t *testing.T, fixture string) {
		u := newUser(t)
		u.restore(fixture)
		dir := filepath.Join(u.dir, "study")
		stored := strings.ReplaceAll(strings.Join(storedRecords(t, dir), ","), `"state":"running"`, `"state":"interrupted"`)
		snapshot, err := store.Read(dir)
		check(t, err)
		read := []any{snapshot.Study}
		for _, trial := range snapshot.Trials {
			read = append(read, trial)
		}
		expectMatch(t, "records", parseJSON(t, "["+stored+"]"), parseJSON(t, compactJSON(read)))
	})
}

func TestReleasedStudiesReadAsBefore(t *testing.T) {
	forEachReleased(t, "*/*/runs.json", func(t *testing.T, fixture string) {
		u := newUser(t)
		u.restore(fixture)
		u.expectGolden(filepath.Join(fixture, "trials.json"), u.start("trials", "--study", "study", "--json").result().Output, pinValues)
		results := map[string]any{}
		for _, command := range []string{"best", "status", "report", "export", "export --lossless", "export --trial 1"} {
			results[command] = u.start(strings.Fields(command + " --study study --json")...).result()
		}
		table := must(csv.NewReader(strings.NewReader(u.start("export", "--study", "study", "--format", "csv").expect(0).stdout.String())).ReadAll())
		var rows []map[string]string
		for _, cells := range table[1:] {
			row := map[string]string{}
			for i, name := range table[0] {
				row[name] = cells[i]
			}
			rows = append(rows, row)
		}
		results["export --format csv"] = map[string]any{"header": table[0], "rows": rows}
		u.expectGolden(filepath.Join(fixture, "outputs.json"), results, pinValues)
	})
}

// run is a command that continues a stored study.
type run struct {
	Args []string `json:"args"`
	Says []string `json:"says,omitempty"`
}

func TestReleasedStudiesResume(t *testing.T) {
	forEachReleased(t, "*/*/runs.json", func(t *testing.T, fixture string) {
		u := newUser(t)
		u.restore(fixture, `"host":"box"`, `"host":`+compactJSON(must(os.Hostname())))
		u.withRestoredGPUs()
		var runs []run
		check(t, json.Unmarshal(must(os.ReadFile(filepath.Join(fixture, "runs.json"))), &runs))
		outcomes := []any{}
		before := u.trials()
		for _, r := range runs {
			tuner := u.start(append(r.Args, "--json")...)
			status := tuner.result().Status
			t.Logf("%v:\n%s", r.Args, tuner.stderr.String())
			expectContains(t, tuner.stderr.String(), r.Says...)
			var best bestJSON
			tuner.decode(&best)
			after := u.trials()
			if diff := diffTrials(before, after[:len(before)]); diff != "" {
				t.Errorf("%v changed stored trials:\n%s", r.Args, diff)
			}
			launched := []string{}
			for _, trial := range after[len(before):] {
				launched = append(launched, strings.TrimSpace(trial.Phase+" "+trial.State+" "+trial.Role))
			}
			outcomes, before = append(outcomes, map[string]any{"status": status, "verdict": best.Verdict, "launched": launched}), after
		}
		u.expectGolden(filepath.Join(fixture, "resumed.json"), outcomes, pinValues)
	})
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	helpFlag    = regexp.MustCompile(`(?m)^  (?:-(\w),|   ) --([a-z-]+).*?(?:\(default "?([^\s"]+)"?\))?$`)
	// The help names a flag's value as it likes, so the type is read from the parser's complaint about a bad one.
	flagParser = regexp.MustCompile(`strconv\.Parse(\w+)|invalid (duration)`)
)

func TestReleasedFlagsRemain(t *testing.T) {
	forEachReleased(t, "*/daemon", func(t *testing.T, release string) {
		u := newUser(t)
		u.env = append(u.env, "XDG_STATE_HOME="+u.dir)
		commands := map[string]any{}
		var visit func(command ...string)
		visit = func(command ...string) {
			help := u.start(append(command, "--help")...).expect(0).stdout.String()
			flags := map[string]any{}
			for _, flag := range helpFlag.FindAllStringSubmatch(help, -1) {
				kind := "string"
				if parser := flagParser.FindStringSubmatch(u.start(append(command, "--help", "--"+flag[2]+"=?")...).wait().stderr.String()); parser != nil {
					kind = strings.ToLower(cmp.Or(parser[1], parser[2]))
				}
				flags["--"+flag[2]] = map[string]string{"shorthand": flag[1], "type": kind, "default": flag[3]}
			}
			commands[strings.TrimSpace("autotune "+strings.Join(command, " "))] = flags
			for _, sub := range helpCommand.FindAllStringSubmatch(help, -1) {
				visit(slices.Clip(append(command, sub[1]))...)
			}
		}
		visit()
		u.expectGolden(filepath.Join(release, "flags.json"), commands, pinValues)
	})
}
