# ENGINES holds the real engines for `demo` and `test-engines`, engine E in $(ENGINES)/E.
ENGINES ?= .engines
override ENGINES := $(if $(filter /%,$(firstword $(ENGINES))),$(ENGINES),$(CURDIR)/$(ENGINES))

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
NATIVE := $(shell go env GOHOSTOS)/$(shell go env GOHOSTARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64

# Go turns cgo off by itself where it finds no C compiler.
CGO := $(shell go env CGO_ENABLED)
# go-nvml wraps functions that its own header deprecates.
override CGO_CFLAGS := $(shell go env CGO_CFLAGS) -Wno-deprecated-declarations
export CGO_CFLAGS
# For every target, so that they all share one build of the dependencies.
override GOFLAGS := $(shell go env GOFLAGS) -trimpath
export GOFLAGS

GO_LDFLAGS = -X autotune/internal/cli.version=$(VERSION)
ifeq ($(shell go env GOHOSTOS),linux)
# NVML's symbols must be bound at first use, whatever the linker's default: see docs/gpus.md.
GO_LDFLAGS += -extldflags=-Wl,-z,lazy
endif
BUILD_FLAGS = -ldflags "$(GO_LDFLAGS)"

PYTHON_TOOLS := .tools/python
# The commit whose public packages later ones must stay compatible with.
RELEASE := 81b9f1f

.PHONY: build install dist test test-engines test-gpu gpu.test lint apidiff demo clean cgo-notice

build: cgo-notice
	go build $(BUILD_FLAGS) -o autotune ./cmd/autotune

install: cgo-notice
	go install $(BUILD_FLAGS) ./cmd/autotune

dist: cgo-notice
	scripts/dist "$(VERSION)" "$(GO_LDFLAGS)" $(patsubst native,$(NATIVE),$(PLATFORMS))

cgo-notice:
ifneq ($(CGO),1)
	@echo "Building without cgo (no C compiler, or CGO_ENABLED=0): autotune will tune, but cannot read GPUs." >&2
endif

# Most tests spend their time waiting for a server, so three share a core.
test:
	go test -timeout 20m -parallel $$((3 * $$(getconf _NPROCESSORS_ONLN))) ./...
	CGO_ENABLED=0 go test ./probe

test-engines:
	for engine in llamacpp vllm sglang model emulated-h100; do scripts/install-engine $$engine "$(ENGINES)/$$engine" || exit; done
	AUTOTUNE_ENGINES="$(ENGINES)" go test -count=1 -timeout 45m -v -run '^TestReal' ./e2e/
	. "$(ENGINES)/emulated-h100/env" && PYTHON="$(ENGINES)/vllm/bin/python" EMULATED_H100_STATE="$(ENGINES)/emulated-h100/state" \
		PATH="$(CURDIR)/e2e/gpu/testdata:$$PATH" go test -count=1 -tags gpu $(BUILD_FLAGS) -v ./e2e/gpu

test-gpu: gpu.test
	./gpu.test -test.v -test.timeout 10m

# One file that holds the tests, their server and autotune, to carry to a machine that has a GPU.
gpu.test:
	go test -c -tags gpu -ldflags "-s -w $(GO_LDFLAGS)" -o $@ ./e2e/gpu

lint: $(PYTHON_TOOLS)/.installed
	$(PYTHON_TOOLS)/bin/ruff check .
	$(PYTHON_TOOLS)/bin/mypy
	go vet -tags gpu ./...
	CGO_ENABLED=0 go vet ./probe
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go vet ./...
	go tool -modfile=tools/go.mod golangci-lint run --build-tags gpu

apidiff:
	scripts/apidiff $(RELEASE) spaces search launcher probe objectives

$(PYTHON_TOOLS)/.installed: tools/requirements.txt
	scripts/make-venv $(PYTHON_TOOLS) -r $<
	touch $@

demo: build
	scripts/install-engine llamacpp "$(ENGINES)/llamacpp"
	PATH="$(ENGINES)/llamacpp/bin:$$PATH" ./autotune --space llamacpp.yaml --objective p50-latency \
		--model "$(ENGINES)/llamacpp/model.gguf" --prompt-tokens 256 --output-tokens 32 --requests 6 \
		--trials 10 --time 8m --study autotune-studies/demo
	./autotune report --study autotune-studies/demo

# Engines and studies took long to make, and stay.
clean:
	rm -rf autotune gpu.test dist .tools .mypy_cache .ruff_cache
