package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// applicationID marks a SQLite file as a study. It spells "atun".
const applicationID = 0x6174756e

const restoreAdvice = "Nothing was changed. Restore " + databaseFile + " from a copy, or start a new study in another folder with --study"

var errDamaged = errors.New("is damaged")

// migrations[n] takes the store from format n to n+1. A released one is never edited.
// Records are JSON, so a new optional field needs none.
var migrations = []string{
	`CREATE TABLE study (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL) STRICT;
	 CREATE TABLE trials (id INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;`,
}

// openDatabase keeps SQLite's rollback journal. A write-ahead log would be faster, but it fails on network file
// systems, and it cannot even be read on a full disk.
func openDatabase(dir, mode string) (*sql.DB, error) {
	path, err := filepath.Abs(filepath.Join(dir, databaseFile))
	if err != nil {
		return nil, err
	}
	query := url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": {"busy_timeout(60000)", "synchronous(EXTRA)"}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// formatVersion is 0 for an empty database.
func formatVersion(db *sql.DB) (int, error) {
	var id, version, tables int
	const query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
	switch err := db.QueryRow(query).Scan(&id, &version, &tables); {
	case err != nil:
		return 0, err
	case id != applicationID && tables > 0:
		return 0, errors.New("it is another program's database; choose another folder with --study")
	case version > len(migrations):
		return 0, fmt.Errorf("it has format %d, and this autotune reads up to %d; upgrade autotune", version, len(migrations))
	}
	return version, nil
}

func migrate(db *sql.DB) error {
	version, err := formatVersion(db)
	if err != nil || version == len(migrations) {
		return err
	}
	return inTransaction(db, func(tx *sql.Tx) error {
		for _, migration := range migrations[version:] {
			if _, err := tx.Exec(migration); err != nil {
				return err
			}
		}
		_, err := tx.Exec(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, len(migrations)))
		return err
	})
}

func inTransaction(db *sql.DB, change func(*sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback() // SQLite has often done so already
		return err
	}
	return tx.Commit()
}

func explain(dir string, err error) error {
	if err == nil {
		return nil
	}
	path := filepath.Join(dir, databaseFile)
	if failure := (*sqlite.Error)(nil); errors.As(err, &failure) {
		const intact = "the trials saved so far are intact: free some space, then run the same command again"
		switch failure.Code() & 0xff {
		case sqlite3.SQLITE_FULL:
			return fmt.Errorf("cannot write %s: the disk is full; %s", path, intact)
		case sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN:
			return fmt.Errorf("cannot use %s: %w; if the disk is full or a quota is reached, %s", path, err, intact)
		case sqlite3.SQLITE_CORRUPT:
			err = fmt.Errorf("%w: it was cut short or partly overwritten, as by an unfinished copy", errDamaged)
		case sqlite3.SQLITE_NOTADB:
			err = fmt.Errorf("%w: it is not a database", errDamaged)
		}
	}
	if errors.Is(err, errDamaged) {
		return fmt.Errorf("%s %w. %s", path, err, restoreAdvice)
	}
	return fmt.Errorf("%s: %w", path, err)
}
