package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestDamagedStudyIsExplainedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", costSpace)
	const database = "study/study.db"
	check(t, os.Mkdir(filepath.Join(u.dir, "study"), 0o755))
	u.write(database, "") // as a first run leaves it that is killed at once
	u.tune(2).expect(0)
	whole, launched := u.read(database), u.read("params.log")
	for _, c := range []struct {
		content, cause string
		status         int
	}{
		{"", "study/study.db is missing", 2},
		{"", "study/study.db is empty", 2},
		{whole[:len(whole)/2], "study/study.db is damaged: it was cut short", 1},
		{strings.Repeat("notes\n", 100), "study/study.db is damaged: it is not a database", 1},
	} {
		missing := strings.HasSuffix(c.cause, "missing")
		if u.write(database, c.content); missing {
			check(t, os.Remove(filepath.Join(u.dir, database)))
		}
		u.tune(3).expect(c.status, c.cause, "Restore study.db")
		for _, command := range []string{"best", "trials", "status", "report", "compare"} {
			u.start(command, "--study", "study").expect(c.status, c.cause, "Restore study.db")
		}
		if _, err := os.Stat(filepath.Join(u.dir, database)); (err != nil) != missing || u.read(database) != c.content || u.read("params.log") != launched {
			t.Errorf("%s: the study was changed", c.cause)
		}
	}
	u.write(database, whole)
	u.tune(3).expect(0, "resuming after trial 2")
}

func TestFolderMovedOrDeletedInMidRun(t *testing.T) {
	t.Parallel()
	for _, moved := range []bool{true, false} {
		u := newUser(t)
		// The second server waits, so that its trial has a log still to create when the folder goes.
		u.write("wait.sh", `[ "$4" = 2 ] && touch waiting && until [ -e go ]; do sleep 0.1; done; exec server "$@"`)
		u.write("space.yaml", "engine: openai\ncommand: sh wait.sh --port {port} --size 1\nparams: {size: [1, 2]}\nobjective: min:x\nmeasure: |\n  echo '{\"x\": 1}'")
		tuner := u.tune(2)
		await(t, "the second launch", time.Minute, func() bool { _, err := os.Stat(filepath.Join(u.dir, "waiting")); return err == nil })
		old := filepath.Join(u.dir, "study")
		if moved {
			check(t, os.Rename(old, old+"-moved"))
		} else {
			check(t, os.RemoveAll(old))
		}
		u.write("go", "")
		tuner.expect(1, "was moved or deleted while the study ran", "--study set to the new folder")
		if _, err := os.Stat(old); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the old folder is back: %v", err)
		}
		if moved {
			u.tune(2, "--study", "study-moved").expect(0, "resuming after trial 1")
		}
	}
}

func TestRepeatedWarningIsShownOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(seqsSpace, "serve model", "serve model --max-model-len 16384", 1))
	said := u.tune(3).expect(0).stderr.String()
	count := 0
	for line := range strings.Lines(said) {
		if strings.Contains(line, "[WARN]") && strings.Contains(line, "the engine applied 8192") {
			count++
		}
	}
	if count != 1 {
		t.Errorf("the warning was logged %d times:\n%s", count, said)
	}
	expectContains(t, strings.Join(u.trials()[2].Warnings, "\n"), "the engine applied 8192")
}
