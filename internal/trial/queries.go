package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"autotune/internal/engine"
	"autotune/launcher"
)

// Question is a controller's query to a remote worker, before any trial. Its names follow the protocol's JSON.
// One field is set.
type Question struct {
	// Join comes first. Its answer's Path is a folder for slots.
	Join *Join `json:"join,omitempty"`
	// Describe is answered by a Machine.
	Describe bool `json:"describe,omitempty"`
	// Find looks a program up, and Run runs it.
	Find *Program `json:"find,omitempty"`
	Run  *Program `json:"run,omitempty"`
	// Tidy names a slot, or a pattern of several, to run [CleanUp] on.
	Tidy string `json:"tidy,omitempty"`
	// Has is answered by a Path if a file of that name and size is there.
	Has *File `json:"has,omitempty"`
	// Keep adds to a file that lasts as long as the process, and is answered by its Path.
	Keep *Chunk `json:"keep,omitempty"`
}

// Join gives the user's working directory and PATH, so that a machine with the same file system runs what the user's
// shell would.
type Join struct {
	Dir  string `json:"dir"`
	Path string `json:"path"`
}

// Program is a command line.
type Program struct {
	Args    []string      `json:"args"`
	Env     []string      `json:"env"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// File is a file on the controller.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// Answer replies to a Question.
type Answer struct {
	Error   string   `json:"error,omitempty"`
	Machine *Machine `json:"machine,omitempty"`
	Path    string   `json:"path,omitempty"`
	Said    string   `json:"said,omitempty"`
	Status  int      `json:"status,omitempty"`
}

// queryHandler answers questions. Its folder holds the files that the controller has uploaded.
type queryHandler struct{ uploadDir string }

func (h *queryHandler) answer(ctx context.Context, q Question) (a Answer) {
	var err error
	switch {
	case q.Join != nil:
		a.Path, err = adoptUserEnv(*q.Join)
	case q.Describe:
		a.Machine = new(Describe(ctx))
	case q.Find != nil:
		a.Path, err = launcher.LookPath(q.Find.Args[0], q.Find.Env)
	case q.Run != nil:
		var programs engine.LocalPrograms
		if programs.Supervisor, err = launcher.NewSupervisor(); err == nil {
			a.Said, a.Status, err = programs.Output(ctx, q.Run.Args, q.Run.Env, q.Run.Timeout)
		}
	case q.Tidy != "":
		err = CleanUp(ctx, filepath.Dir(q.Tidy), filepath.Base(q.Tidy))
	case q.Has != nil:
		if info, err := os.Stat(q.Has.Path); err == nil && info.Size() == q.Has.Size {
			a.Path = q.Has.Path
		}
	case q.Keep != nil:
		a.Path, err = h.upload(*q.Keep)
	}
	if err != nil {
		a.Error = err.Error()
	}
	return a
}

func adoptUserEnv(user Join) (slots string, err error) {
	_ = os.Chdir(user.Dir) // if it is missing here, stay in the home directory
	// A folder that only the user's PATH has is an environment that they activated.
	own := filepath.SplitList(os.Getenv("PATH"))
	activated := slices.DeleteFunc(filepath.SplitList(user.Path), func(folder string) bool { return slices.Contains(own, folder) })
	if err := os.Setenv("PATH", strings.Join(append(activated, own...), ":")); err != nil {
		return "", err
	}
	// A slot's records name processes to kill and a program to run, so nobody else may write them.
	slots = filepath.Join(os.TempDir(), fmt.Sprint("autotune-", os.Getuid()))
	if err := os.Mkdir(slots, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(slots)
	if err == nil && (!info.IsDir() || info.Mode().Perm()&0o022 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid()) {
		err = fmt.Errorf("%s is not private to this user; remove it, or set TMPDIR", slots)
	}
	return slots, err
}

func (h *queryHandler) upload(chunk Chunk) (path string, err error) {
	if h.uploadDir == "" {
		if h.uploadDir, err = os.MkdirTemp("", "autotune-files"); err != nil {
			return "", err
		}
	}
	path = filepath.Join(h.uploadDir, filepath.Base(chunk.Name))
	return path, chunk.AppendTo(path, 0o600)
}

func (h *queryHandler) close() { _ = os.RemoveAll(h.uploadDir) }

// AppendTo adds the chunk to a file, which it creates if need be.
func (c Chunk) AppendTo(path string, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(c.Data)
	return errors.Join(err, file.Close())
}
