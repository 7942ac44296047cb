package engine

import (
	"context"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"autotune/internal/record"
	"autotune/internal/serverlog"
	"autotune/spaces"
)

// Asked holds the values that a command gives to watched flags, by their long names.
type Asked map[string]string

var plainValue = regexp.MustCompile(`^[\w.-]{1,32}$`)

// Asked leaves out the values that let the engine choose.
func (in *Installed) Asked(command spaces.Command) Asked {
	asked := Asked{}
	for _, flag := range in.WatchedFlags {
		value, isSet := in.Setting(command, flag)
		number, isNumber := value.Float()
		if word := value.String(); isSet && !value.IsNull() && word != "auto" && (!isNumber || number > 0) && plainValue.MatchString(word) {
			asked[flag] = word
		}
	}
	return asked
}

// Int is a flag's value, or 0 if it is no whole number.
func (a Asked) Int(flag string) int {
	n, _ := strconv.Atoi(a[flag])
	return n
}

// Applied collects what one source, the log or the HTTP API, reports of the flags that were asked for. A value that is
// confirmed once stays so, as engines also print their defaults and the settings of a draft model.
type Applied struct {
	Asked      Asked
	engine     *Engine
	confirmed  map[string]bool
	overridden map[string]record.Override
}

// NewApplied returns one to which nothing has been reported yet.
func (e *Engine) NewApplied(asked Asked) *Applied {
	return &Applied{Asked: asked, engine: e, confirmed: map[string]bool{}, overridden: map[string]record.Override{}}
}

// Set records the value that source reports for a flag. The note is shown after the value.
func (a *Applied) Set(source, flag, value, note string) {
	asked, wasAsked := a.Asked[flag]
	switch {
	case !wasAsked || a.confirmed[flag] || !plainValue.MatchString(value):
	case a.engine.sameSetting(asked, value):
		a.confirmed[flag] = true
		delete(a.overridden, flag)
	default:
		a.overridden[flag] = record.Override{Flag: flag, Asked: asked, Applied: strings.ToLower(value), Source: source, Note: note}
	}
}

// Add takes the next event of the server's log.
func (a *Applied) Add(e *serverlog.Event) {
	if e.Kind == serverlog.Setting {
		a.Set("its log", e.Flag, e.Value, "")
	}
}

// QueryApplied asks a server that has just started which values it applied. What it does not report stays unknown.
func (e *Engine) QueryApplied(ctx context.Context, url, apiKey string, asked Asked) *Applied {
	const timeout = 3 * time.Second // for all routes; the server is idle, so only a broken one takes this long
	applied := e.NewApplied(asked)
	if len(asked) == 0 || e.QuerySettings == nil {
		return applied
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	e.QuerySettings(applied, func(path string) string {
		page, err := fetch(ctx, url+path, apiKey)
		if err != nil {
			return ""
		}
		defer page.Close()
		body, err := io.ReadAll(page)
		if err != nil {
			return ""
		}
		return string(body)
	})
	return applied
}

// Overrides lists, by flag, the values that differ from those asked for. The first source to name a flag wins.
// Sources may be nil.
func Overrides(sources ...*Applied) []record.Override {
	byFlag := map[string]record.Override{}
	for _, source := range slices.Backward(sources) {
		if source != nil {
			maps.Copy(byFlag, source.overridden)
		}
	}
	return slices.SortedFunc(maps.Values(byFlag), func(a, b record.Override) int { return strings.Compare(a.Flag, b.Flag) })
}

var synonyms = map[string]string{"on": "true", "enabled": "true", "off": "false", "disabled": "false", "bf16": "bfloat16"}

func (e *Engine) sameSetting(asked, applied string) bool {
	if x, isNumber := e.ParseSize(asked); isNumber {
		y, _ := e.ParseSize(applied)
		return math.Abs(x-y) < 1e-6
	}
	fold := func(word string) string {
		if synonym, has := synonyms[strings.ToLower(word)]; has {
			return synonym
		}
		return strings.ToLower(word)
	}
	// An engine may name the variant that it chose, as fp8_e4m3 for fp8.
	return fold(asked) == fold(applied) || strings.HasPrefix(fold(applied), fold(asked)+"_")
}
