package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"

	"autotune/internal/daemon/queue"
)

// DefaultDir is the daemon's folder unless another is named. It is empty for a user without a home.
func DefaultDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "autotune")
	}
	if stateDir, err := os.UserHomeDir(); err == nil {
		return filepath.Join(stateDir, ".local", "state", "autotune")
	}
	return ""
}

// folder is the daemon's folder, in which local clients find its address and token.
type folder string

func (f folder) lockFile() string    { return filepath.Join(string(f), "daemon.lock") }
func (f folder) tokenFile() string   { return filepath.Join(string(f), "token") }
func (f folder) addressFile() string { return filepath.Join(string(f), "address") }

// lock keeps other daemons out. It waits a moment, as a client holds the lock for an instant, and so does a daemon
// that has just been killed.
func (f folder) lock(ctx context.Context) (release func(), err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, fmt.Errorf("creating the daemon's folder: %w", err)
	}
	lock := flock.New(f.lockFile())
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is locked: another daemon is using it", f)
	} else if err != nil {
		return nil, fmt.Errorf("locking the daemon's folder: %w", err)
	}
	return func() { lock.Close() }, os.RemoveAll(f.addressFile())
}

// address is the URL of the daemon that serves the folder, or "". Once that daemon is gone, anyone may have its port.
func (f folder) address() string {
	lock := flock.New(f.lockFile(), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if free, err := lock.TryRLock(); free || err != nil {
		return ""
	}
	url, _ := os.ReadFile(f.addressFile())
	return strings.TrimSpace(string(url))
}

func cleanToken(text, source string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if strings.ContainsFunc(token, unicode.IsControl) {
		return "", badInput("%s holds more than one line, or a control character", source)
	}
	return token, nil
}

func tokenFromEnvironment() (string, error) {
	return cleanToken(os.Getenv(queue.TokenVariable), queue.TokenVariable)
}

// token is "" if the folder has none.
func (f folder) token() (string, error) {
	text, err := os.ReadFile(f.tokenFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return cleanToken(string(text), f.tokenFile())
}

func (f folder) ensureToken(log hclog.Logger) (string, error) {
	const minSafeLength = 16
	token, err := tokenFromEnvironment()
	if token == "" && err == nil {
		token, err = f.ensureTokenFile()
		log.Info("the token is in " + f.tokenFile())
	}
	if err == nil && len(token) < minSafeLength {
		log.Warn("the token is short enough to be guessed; make it 16 random characters or more")
	}
	return token, err
}

func (f folder) ensureTokenFile() (string, error) {
	token, err := f.token()
	if err != nil {
		return "", err
	}
	if token == "" {
		token = rand.Text()
		return token, queue.WritePrivate(f.tokenFile(), []byte(token+"\n"))
	}
	if info, err := os.Stat(f.tokenFile()); err == nil && info.Mode().Perm()&0o077 != 0 {
		return "", badInput("other users can read %s; delete it for a new token, or chmod 600 it", f.tokenFile())
	}
	return token, nil
}
