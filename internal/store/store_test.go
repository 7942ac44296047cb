package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRunningTrialIsInterruptedOnceItsControllerIsGone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "what? 100% #1")
	s, err := Open(t.Context(), dir)
	check(t, err)
	if _, err := Read(dir); !errors.Is(err, ErrNoStudy) {
		t.Errorf("an empty store gave %v", err)
	}
	check(t, s.Save(&record.Study{FirstTrial: 1, Seed: 1<<64 - 1}, &record.Trial{Number: 1, State: record.OK}, &record.Trial{Number: 2, State: record.Running}))
	live, err := Read(dir)
	check(t, err)
	s.Close()
	dead, err := Read(dir)
	check(t, err)
	if !live.Running || live.Trial(2).State != record.Running || dead.Running || dead.Trial(2).State != record.Interrupted || dead.Study.Seed != 1<<64-1 {
		t.Errorf("live %+v\ndead %+v", live, dead)
	}
}

func TestWhatIsNotOursIsRefusedAndLeftAsItIs(t *testing.T) {
	for statement, want := range map[string]string{
		"PRAGMA user_version = 99":  "upgrade autotune",
		"PRAGMA application_id = 1": "another program's database",
		"":                          "not a database",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, databaseFile)
		s, err := Open(t.Context(), dir)
		check(t, err)
		_, err = s.db.Exec(statement)
		check(t, err)
		s.Close()
		if statement == "" {
			check(t, os.WriteFile(path, []byte(strings.Repeat("notes\n", 100)), 0o644))
		}
		before, _ := os.ReadFile(path)
		_, openErr := Open(t.Context(), dir)
		_, readErr := Read(dir)
		after, _ := os.ReadFile(path)
		if openErr == nil || readErr == nil || !strings.Contains(openErr.Error(), want) || !strings.Contains(readErr.Error(), want) || string(before) != string(after) {
			t.Errorf("%s: %v; %v", want, openErr, readErr)
		}
	}
}

func TestDatabaseCutAnywhereIsNamedAndLeftAsItIs(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, databaseFile)
	s, err := Open(t.Context(), dir)
	check(t, err)
	for number := 1; number <= 5; number++ {
		check(t, s.Save(&record.Study{FirstTrial: 1}, &record.Trial{Number: number, State: record.OK, Command: strings.Repeat("x", 1500)}))
	}
	s.Close()
	check(t, os.MkdirAll(filepath.Join(dir, "trials", "0001"), 0o755))
	whole, err := os.ReadFile(path)
	check(t, err)
	for size := 1; size < len(whole); size += 1 + min(size, 300) {
		check(t, os.WriteFile(path, whole[:size], 0o644))
		_, readErr := Read(dir)
		s, err := Open(t.Context(), dir)
		if err == nil {
			_, err = s.Load()
			s.Close()
		}
		for _, err := range []error{err, readErr} {
			if err == nil || !strings.Contains(err.Error(), restoreAdvice) {
				t.Errorf("cut to %d of %d bytes: %v", size, len(whole), err)
			}
		}
		if after, _ := os.ReadFile(path); string(after) != string(whole[:size]) {
			t.Errorf("cut to %d bytes, it was changed", size)
		}
	}
}
