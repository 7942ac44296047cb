package sglang

import "autotune/internal/engine"

var observability = engine.Observability{}
