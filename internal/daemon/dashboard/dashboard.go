// Package dashboard renders the daemon's pages.
//
// All HTML is made here, with the report's charts and templates. The script in the browser only fetches its page
// again and patches what has changed, so there is no second renderer to keep in step.
package dashboard

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
	"autotune/internal/report/chart"
	"autotune/internal/report/page"
)

var (
	//go:embed dashboard.html
	source string
	//go:embed watch.html
	watchSource string
	//go:embed dashboard.css
	ownStyle string
	//go:embed patch.js
	patchScript string
	//go:embed dashboard.js
	ownScript string

	templates = template.Must(page.Templates().Funcs(template.FuncMap{"formatTime": formatTime, "tone": toneOf, "name": nameOf, "memory": memoryOf, "badge": badgeOf}).Parse(source + watchSource))
)

// Policy lets a page load from the daemon alone, and holds no inline script or style.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

// Style is the pages' style sheet.
func Style() string { return page.Style + ownStyle }

// Script is the pages' script.
func Script() string { return page.Script + patchScript + ownScript }

// Queue is the front page.
type Queue struct {
	GPUs          []queue.GPU
	Notice        string
	Active, Ended []queue.Study
	Watches       []watcher.Watch
}

// NewQueue lists the studies that may still run in their order, and the others from the newest.
func NewQueue(studies []queue.Study, gpus []queue.GPU, notice string) Queue {
	q := Queue{GPUs: gpus, Notice: notice}
	for _, study := range studies {
		if study.State.Final() {
			q.Ended = append([]queue.Study{study}, q.Ended...)
		} else {
			q.Active = append(q.Active, study)
		}
	}
	return q
}

// Write writes the page.
func (q Queue) Write(w io.Writer) error { return templates.ExecuteTemplate(w, "queue", q) }

// Problem is the page of a request that failed.
type Problem struct{ Title, Message string }

// Write writes the page.
func (p Problem) Write(w io.Writer) error {
	p.Message = strings.ToUpper(p.Message[:1]) + p.Message[1:]
	return templates.ExecuteTemplate(w, "problem", p)
}

func nameOf(s queue.Study) string { return cmp.Or(page.ModelName(s.Model), s.Space) }

func formatTime(t time.Time) string { return t.Local().Format("Mon 2 Jan, 15:04 MST") }

func toneOf(state queue.State) chart.Tone {
	tones := map[queue.State]chart.Tone{queue.Running: chart.Best, queue.Paused: chart.Caution, queue.Finished: chart.Good, queue.Failed: chart.Bad, queue.Expired: chart.Bad}
	return cmp.Or(tones[state], chart.Plain)
}

// gauge is a share in percent, and its text.
type gauge struct {
	Percent float64
	Text    string
}

// memoryOf is nil where the driver does not report it.
func memoryOf(gpu queue.GPU) *gauge {
	used, total := gpu.MemoryUsedBytes, gpu.MemoryTotalBytes
	if used == nil || total == nil || *total == 0 {
		return nil
	}
	return &gauge{100 * float64(*used) / float64(*total), fmt.Sprintf("%s of %s", humanize.IBytes(*used), humanize.IBytes(*total))}
}
