// Package zephyr registers a made-up engine, which a test adds to the program.
package zephyr

import "autotune/internal/engine"

func init() {
	engine.Register(engine.Engine{
		Name: "zephyr",
		CLI: engine.CLI{
			Command:    []string{"zephyrd", "--weights", engine.ModelPlaceholder},
			Find:       func(args []string) (int, bool) { return engine.AfterWords(args, "zephyrd") },
			Help:       engine.Argparse,
			ModelFlags: []string{"weights"},
		},
		Server: engine.Server{Port: 7070, Host: "127.0.0.1"},
		Placement: engine.Placement{
			Parallelism: func(f engine.Flags) engine.Parallelism { return engine.Parallelism{Tensor: f.Count("shards")} },
		},
		Image: engine.Image{
			Name: func(f engine.Flags, _ int) (string, bool) { return engine.ReleaseImage("example/zephyr", f.Version) },
		},
	})
}
