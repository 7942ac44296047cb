package vllm

import "autotune/internal/engine"

var observability = engine.Observability{}
