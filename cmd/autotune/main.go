// Command autotune finds the launch command that serves a model best on this machine.
package main

import (
	"os"

	"autotune/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
