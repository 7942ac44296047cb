//go:build gpu && linux

package gpu

import (
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/internal/testproc"
)

// smiReading has NaN for what nvidia-smi cannot read.
type smiReading struct {
	name, driver                          string
	totalMiB, usedMiB, utilization, watts float64
}

func (s *study) nvidiaSMI() smiReading {
	out, err := exec.Command("nvidia-smi", "--id="+s.uuid, "--format=csv,noheader,nounits",
		"--query-gpu=name,driver_version,memory.total,memory.used,utilization.gpu,power.draw").Output()
	s.check(err)
	fields := strings.Split(strings.TrimSpace(string(out)), ", ")
	if len(fields) != 6 {
		s.Fatalf("nvidia-smi printed %q", out)
	}
	number := func(i int) float64 {
		if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
			return value
		}
		return math.NaN()
	}
	return smiReading{fields[0], fields[1], number(2), number(3), number(4), number(5)}
}

// expectNear compares a reading of ours, divided by its unit, with nvidia-smi's.
func expectNear[T uint64 | float64](t *testing.T, what string, ours *T, unit, theirs, tolerance float64) {
	t.Helper()
	switch {
	case math.IsNaN(theirs):
		t.Logf("%s: nvidia-smi has no reading", what)
	case ours == nil:
		t.Errorf("%s: we have no reading, and nvidia-smi has %.1f", what, theirs)
	case math.Abs(float64(*ours)/unit-theirs) > tolerance:
		t.Errorf("%s: we read %.1f, which is not within %.1f of nvidia-smi's %.1f", what, float64(*ours)/unit, tolerance, theirs)
	default:
		t.Logf("%s: we read %.1f, and nvidia-smi %.1f", what, float64(*ours)/unit, theirs)
	}
}

func TestReadingsAgreeWithNvidiaSMI(t *testing.T) {
	s := newStudy(t)
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		t.Skip(err)
	}
	const load = 8 * time.Second
	tuner := s.tune(1, "--duration", load.String())
	s.awaitLoad()
	// The driver averages over a second, and our means include that ramp. Hence their wide tolerances.
	time.Sleep(load / 4)
	gpu, driver := s.probe()
	var readings []smiReading
	for start := time.Now(); time.Since(start) < load/3; time.Sleep(100 * time.Millisecond) {
		readings = append(readings, s.nvidiaSMI())
	}
	slices.SortFunc(readings, func(a, b smiReading) int { return int(a.utilization - b.utilization) })
	smi := readings[len(readings)/2]
	s.check(tuner.Wait())

	if gpu.Name != smi.name || driver != smi.driver {
		t.Errorf("we read %q with the driver %q, and nvidia-smi %+v", gpu.Name, driver, smi)
	}
	if smi.usedMiB < heldMiB || smi.utilization < 30 {
		t.Errorf("the server did not hold and load the GPU: %+v", smi)
	}
	expectNear(t, "total MiB", gpu.MemoryTotalBytes, mib, smi.totalMiB, 1)
	expectNear(t, "used MiB", gpu.MemoryUsedBytes, mib, smi.usedMiB, slackMiB)
	trials := s.trials()
	if len(trials) != 1 || len(trials[0].GPUs) != 1 || trials[0].GPUs[0].UUID != s.uuid {
		t.Fatalf("trials %+v", trials)
	}
	usage := trials[0].GPUs[0]
	expectNear(t, "the trial's peak MiB", usage.PeakMemoryBytes, mib, smi.usedMiB, slackMiB)
	expectNear(t, "the trial's mean utilization", usage.MeanUtilization, 1, smi.utilization, 25)
	expectNear(t, "the trial's mean watts", usage.MeanPowerWatts, 1, smi.watts, 0.3*smi.watts)
	if usage.EnergyJoules != nil { // GPUs before Volta have no counter
		expectNear(t, "the trial's joules per second of load", usage.EnergyJoules, load.Seconds(), smi.watts, 0.3*smi.watts)
	}
}

func TestOutOfMemoryFailsOneTrialAndTheStudyGoesOn(t *testing.T) {
	s := newStudy(t)
	s.check(s.tune(3, "--requests", "4", "--try", fmt.Sprint("hold-mib=", s.tooMuchMiB())).Wait())
	trials := s.trials()
	if len(trials) != 3 || trials[0].State != "ok" || trials[2].State != "ok" ||
		trials[1].Failure.Code != "out-of-memory" || !strings.Contains(trials[1].Failure.Message, "CUDA out of memory") {
		t.Errorf("trials %+v", trials)
	}
	if added := s.addedMiB(); added > slackMiB {
		t.Errorf("%.0f MiB are still held after the study", added)
	}
}

func TestMemoryIsFreeAfterKill9(t *testing.T) {
	s := newStudy(t)
	tuner := s.tune(1, "--duration", "10m")
	s.awaitLoad()
	if added := s.addedMiB(); added < heldMiB-slackMiB {
		t.Fatalf("the server holds only %.0f MiB", added)
	}
	s.check(testproc.SignalGroup(tuner, syscall.SIGKILL))
	killed := time.Now()
	_ = tuner.Wait()
	s.await("the memory is free", func() bool { return s.addedMiB() <= slackMiB })
	t.Logf("the memory was free after %v", time.Since(killed).Round(time.Millisecond))
}
