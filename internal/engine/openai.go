package engine

import "autotune/spaces"

// openai is any compatible server. Nothing is known of its flags, so they are passed as they are named.
var openai = Engine{
	Name:        "openai",
	defaultPort: 8000,
	program:     func([]string) (int, bool) { return 0, false },
	unknownFlag: func(name string) spaces.Flag {
		flag := pairedSwitch(name)
		flag.ID, flag.Off = dashed(flag.ID), nil
		return flag
	},
	readyPaths:  []string{"/health", "/v1/models"},
	keyVariable: "OPENAI_API_KEY",
}
