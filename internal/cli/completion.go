package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

// addCompletionCommand adds cobra's, which by itself would answer an unknown shell with help, and with success.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd("completion")
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = noArguments
	completion.RunE = func(*cobra.Command, []string) error { return badInput("give a shell: bash, zsh, fish or powershell") }
}

// completeFlags completes a flag by its name, else by what its usage calls its value.
func completeFlags(command *cobra.Command) {
	oneOf := func(words ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	byName := map[string]cobra.CompletionFunc{
		"space":     namesOrFiles(spaces.ShippedNames(), ".yaml", ".yml"),
		"workload":  namesOrFiles(workload.Presets()),
		"objective": completeObjective,
		"slo":       cobra.FixedCompletions(objectives.Names(), cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
		"format":    oneOf("html", "markdown"), // the report's
		"sampler":   oneOf(search.Samplers()...),
		"api":       oneOf(workload.APIChat, workload.APICompletions, workload.APIMessages),
		"arrival":   oneOf(workload.Poisson, workload.Constant, workload.Gamma, workload.Trace),
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := byName[flag.Name]
		switch value, _ := pflag.UnquoteUsage(flag); {
		case complete != nil:
		case value == "folder":
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case value == "file" || value == "model":
			return
		default:
			complete = cobra.NoFileCompletions
		}
		_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // a command's own comes first
	})
}

func completeObjective(_ *cobra.Command, _ []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	first := typed[:strings.LastIndex(typed, ",")+1]
	for _, name := range objectives.Names() {
		words = append(words, first+name)
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

// namesOrFiles offers built-in names beside the files here. Where no name fits, the shell completes a path by itself.
func namesOrFiles(names []string, extensions ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		unfit := func(word string) bool { return !strings.HasPrefix(word, typed) }
		words := slices.DeleteFunc(slices.Clone(names), unfit)
		if len(words) == 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		files, _ := os.ReadDir(".") // the names alone will do
		for _, file := range files {
			switch name := file.Name(); {
			case unfit(name) || strings.HasPrefix(name, "."):
			case file.IsDir():
				words = append(words, name+"/")
			case extensions == nil || slices.Contains(extensions, strings.ToLower(filepath.Ext(name))):
				words = append(words, name)
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(words))), cobra.ShellCompDirectiveNoFileComp
	}
}
