// Package seeded makes property tests draw the same cases each time. A package's tests import it for that effect.
// RAPID_SEED or -rapid.seed names another seed, and 0 a random one.
package seeded

import (
	"cmp"
	"flag"
	"os"

	_ "pgregory.net/rapid" // defines the flags
)

func init() {
	_ = flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")) // rapid has refused one that is no number
	_ = flag.Set("rapid.nofailfile", "true")                         // the seed repeats a failure
}
