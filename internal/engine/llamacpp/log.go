package llamacpp

import "autotune/internal/engine"

var observability = engine.Observability{}
