package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"autotune/internal/record"
	"autotune/objectives"
)

const failOnFlag, onRegressed, onSLO = "fail-on", "regressed", "slo"

// gate is a command's --fail-on flag: the results that make it exit with exitGateFailed.
type gate struct{ allowed, conditions []string }

// gateError says which condition a result met, and why.
type gateError struct{ condition, why string }

func (e gateError) Error() string { return "--fail-on " + e.condition + ": " + e.why }

func (g *gate) register(command *cobra.Command, allowed ...string) {
	g.allowed = allowed
	command.Flags().StringSliceVar(&g.conditions, failOnFlag, nil, "exit with status 4 on this `condition`: "+strings.Join(allowed, " or ")+" (repeatable)")
	_ = command.RegisterFlagCompletionFunc(failOnFlag, func(_ *cobra.Command, _ []string, typed string) (words []string, _ cobra.ShellCompDirective) {
		for _, condition := range allowed {
			words = append(words, typed[:strings.LastIndex(typed, ",")+1]+condition)
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}) // it fails only for an unknown flag
}

func (g *gate) has(condition string) bool { return slices.Contains(g.conditions, condition) }

// check refuses an empty value too: an unset variable in a script must not turn the gate off.
func (g *gate) check(command *cobra.Command) error {
	allowed := strings.Join(g.allowed, " or ")
	if command.Flags().Changed(failOnFlag) && len(g.conditions) == 0 {
		return badInput("--fail-on needs a value: %s", allowed)
	}
	for _, condition := range g.conditions {
		switch {
		case slices.Contains(g.allowed, condition):
		case condition == onRegressed:
			return badInput("--fail-on regressed: %s has nothing to compare with; use --fail-on slo, or autotune compare", command.Name())
		default:
			return badInput("--fail-on takes %s, not %q", allowed, condition)
		}
	}
	return nil
}

func (g *gate) checkSLOs(slos []objectives.SLO) error {
	if g.has(onSLO) && len(slos) == 0 {
		return badInput("--fail-on slo needs a limit, as in --slo 'p99-ttft<2s'")
	}
	return nil
}

// judge fails if the flag names the condition, and there is a reason.
func (g *gate) judge(condition, why string) error {
	if why == "" || !g.has(condition) {
		return nil
	}
	return gateError{condition, strings.Join(strings.Fields(why), " ")}
}

// missedSLOs says which SLOs the subject's metrics miss, or returns "".
func missedSLOs(subject string, slos []objectives.SLO, metrics objectives.Metrics) string {
	var missed []string
	for _, slo := range slos {
		if value, measured := metrics[slo.Reads()]; !measured {
			missed = append(missed, fmt.Sprintf("%s (%s was not measured)", slo, slo.Reads()))
		} else if !slo.Met(metrics) {
			missed = append(missed, fmt.Sprintf("%s (%s was %s)", slo, slo.Reads(), objectives.Format(slo.Reads(), value)))
		}
	}
	if missed == nil {
		return ""
	}
	return subject + " missed " + strings.Join(missed, " and ")
}

// whyUnmeasured says why a comparison has no figures for its second command, or returns "".
func whyUnmeasured(c *record.Confirmation) string {
	switch {
	case c == nil:
		return "the first command failed, so the second was not measured"
	case c.FinalistFailed:
		return "the second command failed " + c.Unmet[0]
	}
	return ""
}

// whyRegressed also gives a reason where too little was measured to find a regression.
func whyRegressed(study record.Study) string {
	c := study.Outcome.Confirmation
	switch why := whyUnmeasured(c); {
	case why != "":
		return why
	case slices.Contains(c.Unmet, record.QualityCheckName):
		return "the second command fails " + record.QualityCheckName
	case c.Verdict == record.Regressed && !c.Gains[0].Worse && c.Unmet != nil:
		return "the second command breaks the limit " + strings.Join(c.Unmet, " and ")
	case c.Verdict == record.Regressed:
		return "the second command is worse than the first"
	case c.Gains[0].Pairs < 2:
		return "fewer than two pairs were measured, so nothing was compared"
	}
	return ""
}

// whySLOMissed judges the second command's means. The confirmation's own limits will not do: they include the guard
// rails, and leave out the SLOs that define goodput.
func whySLOMissed(study record.Study) string {
	c := study.Outcome.Confirmation
	if why := whyUnmeasured(c); why != "" {
		return why
	}
	for _, objective := range study.Objectives() {
		if _, measured := c.Finalist.Metrics[objective.Metric]; !measured {
			return "the second command has no " + objective.Metric + ", as no rate met the limits"
		}
	}
	return missedSLOs("the second command", study.SLOs, c.Finalist.Metrics)
}
