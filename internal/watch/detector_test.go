package watch

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"gonum.org/v1/gonum/stat/distuv"

	"autotune/internal/traffic"
	"autotune/objectives"
)

const period = 5 * time.Minute

var origin = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)

// moment is the expected traffic at one time.
type moment struct {
	rate, prompt, output, hitRate, ttft float64
	engine                              string
}

// site is a seeded deployment. Its rate and its lengths follow the day, its days differ, its weekends are quiet, its
// requests come in clumps, and twice a day on average it has a burst of up to half an hour.
type site struct {
	*rand.Rand
	usual                             moment
	swing, lengthSwing, spread, clump float64
	weekend, dayLevel                 float64
	start                             time.Duration // into a week, at which the watch begins
	burstUntil                        time.Duration
	burst                             moment
}

func newSite(seed uint64) *site {
	r := rand.New(rand.NewPCG(seed, 17))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	return &site{
		Rand: r, usual: moment{between(1, 30), between(200, 4000), between(50, 600), 0.6 * r.Float64(), 0.2, "engine 1"},
		swing: 0.3 + 0.5*r.Float64(), lengthSwing: 0.15 * r.Float64(), spread: between(0.5, 1.5), clump: between(1, 9),
		weekend: between(0.4, 1), dayLevel: 1, start: time.Duration(r.IntN(7*288)) * period,
	}
}

func (s *site) expected(t time.Duration) moment {
	m, angle := s.usual, 2*math.Pi*float64((t+s.start)%day)/float64(day)
	if (t+s.start)%day == 0 {
		s.dayLevel = math.Exp(0.1 * s.NormFloat64())
	}
	if m.rate *= s.dayLevel * (1 - s.swing*math.Cos(angle)); (t+s.start)%week >= 5*day {
		m.rate *= s.weekend
	}
	m.prompt, m.output = m.prompt*(1+s.lengthSwing*math.Sin(angle)), m.output*(1-s.lengthSwing*math.Cos(angle))
	if t >= s.burstUntil+time.Hour && s.IntN(144) == 0 {
		s.burstUntil, s.burst = t+time.Duration(1+s.IntN(SamplesToSustain))*period, moment{rate: 1 + 9*s.Float64(), prompt: 1 + 9*s.Float64()}
	}
	if t < s.burstUntil {
		m.rate, m.prompt, m.ttft = m.rate*s.burst.rate, m.prompt*s.burst.prompt, 30
	}
	return m
}

func (s *site) sample(t time.Duration, m moment) Sample {
	gamma := func(mean, variance float64) float64 {
		return distuv.Gamma{Alpha: mean * mean / variance, Beta: mean / variance, Src: s.Rand}.Rand()
	}
	n := math.Ceil(gamma(m.rate*period.Seconds(), s.clump*m.rate*period.Seconds()))
	lengths := func(mean float64) traffic.Histogram {
		return traffic.Histogram{Count: n, Sum: gamma(n*mean, n*s.spread*mean*s.spread*mean)}
	}
	v := traffic.Interval{Seconds: period.Seconds(), Requests: n, Prompt: lengths(m.prompt), Output: lengths(m.output), TTFT: traffic.Histogram{Count: n, Sum: n * m.ttft}}
	v.PrefixQueries, v.PrefixHits = v.Prompt.Sum, v.Prompt.Sum*min(m.hitRate*gamma(1, 1/n), 1)
	return Sample{End: origin.Add(t + period), Engine: m.engine, Interval: v}
}

// watch runs a site for a time, with a model that always advises a study. It returns when each began, and why.
func (s *site) watch(d *Detector, length time.Duration, change func(time.Duration, *moment)) (times []time.Duration, causes []string) {
	for t := time.Duration(0); t < length; t += period {
		m := s.expected(t)
		change(t, &m)
		if found := d.Observe(s.sample(t, m)); found != nil {
			d.Studied(origin.Add(t + period))
			times, causes = append(times, t+period), append(causes, found[0].Text)
		}
	}
	return times, causes
}

func unchanged(time.Duration, *moment) {}

func withSLO() *Detector {
	return &Detector{SLOs: []objectives.SLO{{Metric: "mean-ttft", Op: "<", Limit: 1000}}}
}

func TestSteadyWeeksStartNoStudy(t *testing.T) {
	t.Parallel()
	started := 0
	for seed := range uint64(100) {
		if times, causes := newSite(seed).watch(withSLO(), week, unchanged); times != nil {
			started++
			t.Log(seed, times, causes)
		}
	}
	if t.Logf("%d of 100 first weeks started a study", started); started > 5 {
		t.Fail()
	}
}

func TestDoubledPromptsAreNoticedWithinAnHourAndOnce(t *testing.T) {
	t.Parallel()
	var delays []time.Duration
	noticed, again := 0, 0
	for seed := range uint64(100) {
		s := newSite(1000 + seed)
		at := 2*time.Hour + time.Duration(s.Int64N(int64(3*day)))
		times, _ := s.watch(withSLO(), at+2*day, func(t time.Duration, m *moment) {
			m.prompt *= 1 + min(max(float64(t+period-at)/float64(period), 0), 1)
		})
		if times = slices.DeleteFunc(times, func(t time.Duration) bool { return t < at }); len(times) > 0 {
			delays, again = append(delays, times[0]-at), again+len(times)-1
			if times[0]-at <= time.Hour {
				noticed++
			}
		}
	}
	slices.Sort(delays)
	t.Logf("%d of 100 were noticed within an hour, and %d at all; the median took %s; %d started a second study", noticed, len(delays), delays[len(delays)/2].Round(time.Minute), again)
	if noticed < 95 || again > 2 {
		t.Fail()
	}
}

// BenchmarkFalseAlarms measures what the tests do on other seeds, and over watches of ten weeks.
func BenchmarkFalseAlarms(b *testing.B) {
	for b.Loop() {
		studies := 0
		for seed := range uint64(100) {
			times, _ := newSite(5000+seed).watch(withSLO(), 10*week, unchanged)
			studies += len(times)
		}
		b.ReportMetric(float64(studies), "studies/1000-weeks")
	}
}

func TestOneCauseStartsOneStudy(t *testing.T) {
	const at = 2 * day
	nightly := func(t time.Duration) bool { return t%day >= 3*time.Hour && t%day < 6*time.Hour }
	for name, c := range map[string]struct {
		change func(time.Duration, *moment)
		want   []string
	}{
		"longer prompts that then miss the SLO": {func(t time.Duration, m *moment) {
			if t >= at {
				m.prompt *= 8
			}
			if t >= at+5*time.Hour {
				m.ttft = 4
			}
		}, []string{"the mean prompt"}},
		"a move that takes hours": {func(t time.Duration, m *moment) {
			m.output *= math.Pow(1.8, min(max(float64(t-at)/float64(6*time.Hour), 0), 1))
		}, []string{"the mean answer"}},
		"a second move on the same day": {func(t time.Duration, m *moment) {
			m.prompt *= math.Pow(3, float64(min(max(t-at+6*time.Hour, 0)/(6*time.Hour), 2)))
		}, []string{"the mean prompt", "the mean prompt"}},
		"a new nightly job": {func(t time.Duration, m *moment) {
			if t >= at && nightly(t) {
				m.prompt *= 5
			}
		}, []string{"the mean prompt"}},
		"a new weekly job": {func(t time.Duration, m *moment) {
			if t%week >= at && t%week < at+day {
				m.output /= 4
			}
		}, []string{"the mean answer"}},
		"an SLO that each day's peak misses": {func(t time.Duration, m *moment) {
			if t >= at && nightly(t) {
				m.ttft = 4
			}
		}, []string{"the SLO mean-ttft"}},
		"a cache that stops hitting": {func(t time.Duration, m *moment) {
			if m.hitRate = 0.8; t >= at {
				m.hitRate = 0.1
			}
		}, []string{"the prefix hit rate"}},
		"twice the rate": {func(t time.Duration, m *moment) {
			if t >= 9*day {
				m.rate *= 2
			}
		}, []string{"the rate rose"}},
		"half the rate": {func(t time.Duration, m *moment) {
			if t >= at {
				m.rate /= 2
			}
		}, nil},
		"a rolling upgrade and its rollback": {func(t time.Duration, m *moment) {
			if t >= at && t < at+2*time.Hour {
				m.engine = "engine 1" + traffic.EngineSeparator + "engine 2"
			} else if t >= at && t < at+3*day {
				m.engine = "engine 2"
			}
		}, []string{"the engine changed from engine 1 to engine 2"}},
		"a move, and weeks later the move back": {func(t time.Duration, m *moment) {
			if t >= at && t < at+12*day {
				m.prompt *= 4
			}
		}, []string{"the mean prompt", "the mean prompt"}},
	} {
		times, causes := newSite(3).watch(withSLO(), 17*day, c.change)
		if !slices.EqualFunc(causes, c.want, strings.HasPrefix) {
			t.Errorf("%s: %q at %v", name, causes, times)
		}
	}
}

func TestThinTrafficAndBareTokenCountsAreJudgedToo(t *testing.T) {
	thin := newSite(4)
	thin.usual.rate, thin.clump = 0.03, 1
	times, causes := thin.watch(&Detector{}, week, func(t time.Duration, m *moment) {
		if t >= 4*day {
			m.prompt *= 3
		}
	})
	if len(times) != 1 || times[0] < 4*day || times[0] > 5*day {
		t.Errorf("with two requests a minute: %q at %v", causes, times)
	}

	var d Detector
	var found []Cause
	for i := range 60 {
		tokens := traffic.Interval{Seconds: 300, PromptTokens: float64(90_000 * (1 + 4*(i/40))), OutputTokens: 30_000}
		found = append(found, d.Observe(Sample{End: origin.Add(time.Duration(i) * period), Interval: tokens})...)
	}
	if len(found) != 1 || !strings.Contains(found[0].Text, "from 3 to 15") {
		t.Errorf("with tokens alone: %+v", found)
	}
}

func TestARestartChangesNoDecision(t *testing.T) {
	s, steady, restarted := newSite(5), withSLO(), withSLO()
	var samples []Sample
	causes := 0
	for at := time.Duration(0); at < 3*day; at += period {
		m := s.expected(at)
		if at > 30*time.Hour {
			m.prompt, m.ttft, m.engine = 3*m.prompt, 4, "engine 2"
		}
		if len(samples)%7 == 0 {
			state, _ := json.Marshal(restarted)
			if restarted = new(Detector); json.Unmarshal(state, restarted) != nil {
				t.Fatal(string(state))
			}
			for _, sample := range samples[max(len(samples)-Recent, 0):] {
				restarted.Restore(sample)
			}
		}
		samples = append(samples, s.sample(at, m))
		want, got := steady.Observe(samples[len(samples)-1]), restarted.Observe(samples[len(samples)-1])
		if causes += len(want); !slices.Equal(got, want) {
			t.Fatalf("at %s: %v, want %v", at, got, want)
		}
	}
	if causes != 3 {
		t.Errorf("%d causes", causes)
	}
}

func TestBusiest(t *testing.T) {
	var samples []Sample
	for i, requests := range slices.Concat(slices.Repeat([]float64{900}, 6), slices.Repeat([]float64{100}, 9), slices.Repeat([]float64{300}, 6), []float64{1, 1}) {
		samples = append(samples, Sample{End: origin.Add(time.Duration(i) * period), Interval: traffic.Interval{Seconds: 300, Requests: requests, OutputTokens: requests}})
	}
	for since, want := range map[int][2]int{0: {0, 6}, 6: {15, 21}, 21: {21, 23}} {
		if got := Busiest(samples, samples[since].End); len(got) != want[1]-want[0] || got[0].End != samples[want[0]].End {
			t.Errorf("since sample %d: %d samples from %s", since, len(got), got[0].End)
		}
	}
}

func TestHours(t *testing.T) {
	for _, c := range []struct {
		hours         Hours
		now, deadline string
	}{
		{"22:00-06:00", "07 23:00", "08 06:00"}, {"22:00-06:00", "08 01:00", "08 06:00"}, {"22:00-06:00", "07 22:00", "08 06:00"},
		{"22:00-06:00", "07 21:59", ""}, {"22:00-06:00", "08 04:30", ""}, {"9:00 - 17:00", "07 12:00", "07 17:00"}, {"18:00-24:00", "07 19:00", "08 00:00"},
	} {
		now, _ := time.Parse("2006-01-02 15:04", "2030-01-"+c.now)
		if deadline, allowed := c.hours.Allow(now); allowed != (c.deadline != "") || allowed && deadline.Format("02 15:04") != c.deadline {
			t.Errorf("%+v: %v, until %s", c, allowed, deadline)
		}
	}
	// Where the clocks skip the allowed hour, there is none that day.
	for zone, skipped := range map[string]time.Time{"Europe/Berlin": time.Date(2030, 3, 31, 1, 0, 0, 0, time.UTC), "America/New_York": time.Date(2030, 3, 10, 7, 0, 0, 0, time.UTC)} {
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		for _, hours := range []Hours{"01:00-02:00", "01:30-02:15", "02:00-03:00", "02:30-03:15"} {
			if deadline, allowed := hours.Allow(skipped.Add(6 * time.Hour).In(location)); allowed {
				t.Errorf("%s in %s lasts until %s", hours, zone, deadline)
			}
		}
	}
	if deadline, allowed := Hours("").Allow(origin); !allowed || !deadline.IsZero() {
		t.Error("no hours must allow any time")
	}
	for _, bad := range []Hours{"night", "22:00", "25:00-06:00", "06:00-06:00"} {
		if _, allowed := bad.Allow(origin); bad.Check() == nil || allowed {
			t.Errorf("%s was taken", bad)
		}
	}
}
