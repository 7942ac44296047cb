package dashboard

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"autotune/internal/daemon/queue"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/evidence"
	"autotune/internal/report/page"
)

// LogNames are the logs that a trial may have.
var LogNames = []string{"server", "measure"}

// Study is a study's page.
type Study struct {
	queue.Study
	GPUs []queue.GPU // among its resources
	// Version changes whenever the evidence may have. Reading a long study takes much of a second, on the machine
	// that is being measured, so a page that has this version is sent without.
	Version string
	// Evidence is nil until Show is called.
	Evidence *page.Document

	logs map[int][]string // by trial
}

// NewStudy begins a study's page, from what can be known without opening its store.
func NewStudy(study queue.Study, gpus []queue.GPU) *Study {
	s := &Study{Study: study, logs: map[int][]string{}}
	s.GPUs = slices.DeleteFunc(gpus, func(gpu queue.GPU) bool { return study.State.Final() || !slices.Contains(study.Resources, gpu.UUID) })
	if study.Progress == nil {
		return s
	}
	progress, folder, launches := *study.Progress, record.Snapshot{Dir: study.Folder}, study.Launches()
	for number := 1; number <= launches; number++ {
		for _, name := range LogNames {
			if _, err := os.Stat(filepath.Join(folder.LogDir(number), name+".log")); err == nil {
				s.logs[number] = append(s.logs[number], name)
			}
		}
	}
	progress.ExpectedEnd = time.Time{}
	encoded, _ := json.Marshal([]any{study.State, progress, s.logs}) // the API sends the same
	s.Version = fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	return s
}

// IsExplained reports whether the verdict says all that the study's outcome would.
func (s *Study) IsExplained() bool {
	if s.Progress == nil || s.Progress.State != report.Finished {
		return false
	}
	return s.State == queue.Finished || s.State == queue.Failed && (!s.Resumable || strings.HasPrefix(s.Reason, queue.NothingMeasured))
}

// Show adds the study's evidence, with its trials from the newest and links to their logs.
func (s *Study) Show(r *evidence.Report) {
	s.Evidence = new(page.Overview(r))
	if advice := s.Advice(); advice != "" && s.IsExplained() {
		verdict := &s.Evidence.Verdict
		verdict.Account = append(verdict.Account, report.Topic{Label: "Then", Lines: []report.Line{{Note: advice}}})
	}
	table := page.TrialTable(r)
	for i := range table.Rows {
		row, number := &table.Rows[i], r.Trials[i].Number
		row.ID = fmt.Sprint("trial-", number)
		for _, name := range s.logs[number] {
			row.Cells[1].Links = append(row.Cells[1].Links, page.Link{
				Text: name + " log", Title: fmt.Sprintf("Trial %d: %s log", number, name),
				URL: fmt.Sprintf("/api/v1/studies/%s/trials/%d/log?name=%s", s.ID, number, name),
			})
		}
	}
	if slices.Reverse(table.Rows); len(table.Rows) > 0 {
		trials := page.Section{ID: "trials", Title: "Trials", Blocks: []page.Block{{Table: table}}}
		s.Evidence.Sections = slices.Insert(s.Evidence.Sections, min(1, len(s.Evidence.Sections)), trials)
	}
}

// Write writes the page.
func (s *Study) Write(w io.Writer) error { return templates.ExecuteTemplate(w, "study", s) }
