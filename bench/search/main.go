// Command search measures how close a sampler gets to the optimum in a given number of launches.
//
// It mirrors searchbench.py, but calls the search package directly, and so takes a fraction of
// the time. docs/search.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"autotune/search"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

type settings struct {
	sampler          string
	seeds, firstSeed int
	checkpoints      []int
	atOnce           int
	converge         bool
	priorPower       float64
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	var s settings
	tables := flag.String("tables", "bench/search/tables", "the folder of tables")
	only := flag.String("only", "*", "a glob over problem names")
	synthetic := flag.Bool("synthetic", false, "use generated problems, new for each seed, instead of tables")
	wide := flag.Bool("wide", false, "use generated problems of ten parameters, where most combinations crash")
	exportTo := flag.String("export", "", "write the -wide problems to this folder as tables, and run nothing")
	launches := flag.String("launches", "15,30,60", "when to score the recommendation")
	flag.StringVar(&s.sampler, "sampler", "gp", strings.Join(search.Samplers(), ", "))
	flag.IntVar(&s.seeds, "seeds", 20, "studies for each problem")
	flag.IntVar(&s.firstSeed, "first-seed", 1, "the first study's seed")
	flag.IntVar(&s.atOnce, "at-once", 1, "launches running at a time")
	flag.BoolVar(&s.converge, "converge", false, "end a study once it has converged")
	flag.Float64Var(&s.priorPower, "prior", 0, "warm-start from a study whose objective was this one to the given power: 1 is alike, -1 opposite")
	flag.Parse()
	for field := range strings.SplitSeq(*launches, ",") {
		n, err := strconv.Atoi(field)
		if err != nil || n < 1 {
			return fmt.Errorf("-launches: %q is not a positive number", field)
		}
		s.checkpoints = append(s.checkpoints, n)
	}
	slices.Sort(s.checkpoints)
	if s.seeds < 1 || s.atOnce < 1 {
		return errors.New("-seeds and -at-once must be positive")
	}

	if *exportTo != "" && !*wide {
		return errors.New("-export needs -wide")
	}

	var families []family
	var err error
	switch {
	case *wide:
		families, err = syntheticFamilies(wideGenerators, *only)
	case *synthetic:
		families, err = syntheticFamilies(smallGenerators, *only)
	default:
		families, err = loadTables(*tables, *only)
	}
	if err != nil {
		return err
	}
	if *exportTo != "" {
		return export(*exportTo, families, s)
	}
	return report(families, s)
}

// A family gives the problem for each seed.
type family struct {
	name    string
	problem func(seed uint64) *problem
}

func report(families []family, s settings) error {
	fmt.Printf("gap to the optimum in %%, after %v launches\n", s.checkpoints)
	bySeed := mat.NewDense(len(s.checkpoints), s.seeds, nil) // means over the families
	launches, crashes := 0.0, 0.0
	for _, f := range families {
		outcomes, err := measure(f, s)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		means := make([]float64, len(s.checkpoints))
		for seed, o := range outcomes {
			launches += float64(o.launches) / float64(s.seeds*len(families))
			crashes += float64(o.crashes) / float64(s.seeds*len(families))
			for c, gap := range o.gaps {
				means[c] += gap / float64(s.seeds)
				bySeed.RawRowView(c)[seed] += gap / float64(len(families))
			}
		}
		printRow(f.name, means)
	}
	var means, standardErrors []float64
	for c := range s.checkpoints {
		mean, stdDev := stat.MeanStdDev(bySeed.RawRowView(c), nil)
		means, standardErrors = append(means, mean), append(standardErrors, stat.StdErr(stdDev, float64(s.seeds)))
	}
	printRow("mean", means)
	printRow("standard error", standardErrors)
	fmt.Fprintf(os.Stderr, "a study took %.1f launches on average, of which %.1f crashed\n", launches, crashes)
	return nil
}

func printRow(name string, shares []float64) {
	fmt.Printf("%-24s", name)
	for _, share := range shares {
		fmt.Printf("%6.1f", 100*share)
	}
	fmt.Println()
}

func measure(f family, s settings) ([]outcome, error) {
	outcomes := make([]outcome, s.seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range outcomes {
		group.Go(func() (err error) {
			seed := uint64(s.firstSeed + i)
			outcomes[i], err = runStudy(f.problem(seed), seed, s)
			return err
		})
	}
	return outcomes, group.Wait()
}
