package cli

import _ "autotune/internal/engine/all" // every command, and every trial that this program runs, knows the same engines
