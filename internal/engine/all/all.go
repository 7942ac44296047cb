// Package all registers every engine. A program or a test that needs engines imports it for that effect.
package all

// To add an engine, add its package here and its space to the folder spaces.
import (
	_ "autotune/internal/engine/llamacpp"
	_ "autotune/internal/engine/sglang"
	_ "autotune/internal/engine/vllm"
)
