package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"autotune/internal/nvmlstub"
)

// rule scripts the launches whose arguments match When, or only the Launch-th. The first that fits applies.
type rule struct {
	When   string
	Launch int

	Say           string // written at start-up
	Exit          int    // if not 0, the status with which it ends instead of starting
	NeverReady    bool
	Downloads     int // reports its progress for so many tenths of a second before it starts
	Daemonize     bool
	Status        int    // with Body, its answer to the first Refusals requests, or to all
	Body          string // the Location too
	Refusals      int
	CompileAt     int    // the request that waits for a kernel
	DieSaying     string // at its first request
	Worker        bool   // leaves a worker that ignores SIGTERM, in a session of its own, with no environment
	IgnoreTERM    bool
	DieAtInFlight int // runs out of memory when so many requests are in flight
	DieAtWords    int // runs out of memory at a prompt of so many words
	HangAfter     int // sends no more tokens after so many requests, or at once if negative
	// Words are what it says, round and round; SystemWords are for a request with a system message.
	Words, SystemWords string
	FailEvery          int
	CutAt              int // ends answers after so many tokens, with no error
	CutReason          string
	Slots              int  // serves so many requests at a time
	Whole              bool // does not stream
	ResetEvery         int
	SayUnderLoad       string // written with each request
	MoreMetrics        string // lines for /metrics, in which $N is the number of requests so far
	FirstTokenMS       int
	Loaded             *nvmlstub.State // what the GPUs show from request LoadedAt on
	LoadedAt           int
	Busy               *nvmlstub.State // what the GPUs show once it runs
}

// launch is a scripted server's record of itself.
type launch struct {
	PID       int
	Args, Env []string
	Leftovers []int  // servers and workers of earlier launches that were still alive
	GPUState  string // at its start
}

func (u *user) script(rules ...rule) {
	encoded, err := json.Marshal(rules)
	check(u, err)
	u.write("script.json", string(encoded))
}

func (u *user) launches() []launch { return parseLaunches(u.read("launches.jsonl")) }

func parseLaunches(text string) (launches []launch) {
	for line := range strings.Lines(text) {
		var l launch
		if json.Unmarshal([]byte(line), &l) == nil {
			launches = append(launches, l)
		}
	}
	return launches
}

// startServer runs a scripted server outside any study, and returns its address.
func (u *user) startServer(program string, args ...string) (server *job, address string) {
	u.Helper()
	server = u.spawn(filepath.Join(binDir, program), args...)
	await(u, "the server listens", time.Minute, func() bool { return strings.HasSuffix(server.stdout.String(), "\n") })
	return server, strings.Fields(server.stdout.String())[2]
}

// withStubDriver makes the user's commands read their GPUs from a file, and returns its path.
func (u *user) withStubDriver() (stateFile string) {
	stateFile = filepath.Join(u.dir, "gpus.state")
	u.env = slices.DeleteFunc(u.env, func(assignment string) bool { return strings.HasPrefix(assignment, "CUDA_VISIBLE_DEVICES=") })
	u.env = append(u.env, nvmlstub.Env(nvmlstub.Build(u), stateFile)...)
	return stateFile
}

func (u *user) awaitRequestIn(launch int) {
	u.Helper()
	await(u, "the server has a request", time.Minute, func() bool { return strings.Contains(u.read("requests.log"), fmt.Sprintf("launch %d\n", launch)) })
}

const scriptedHelp = `usage: vllm serve [model_tag] [options]

options:
  --host HOST           Host name. (default: None)
  --port PORT           Port number. (default: 8000)
  --api-key API_KEY [API_KEY ...]
                        Keys.
  --max-model-len MAX_MODEL_LEN
  --max-num-seqs MAX_NUM_SEQS
  --max-num-batched-tokens MAX_NUM_BATCHED_TOKENS
  --tensor-parallel-size TENSOR_PARALLEL_SIZE, -tp TENSOR_PARALLEL_SIZE
  --gpu-memory-utilization GPU_MEMORY_UTILIZATION
                        A share. (default: 0.92)
  --kv-cache-dtype {auto,fp8}
                        A type. (default: auto)
  --enable-chunked-prefill, --no-enable-chunked-prefill
  --enable-prefix-caching, --no-enable-prefix-caching
                        A switch. (default: True)
  --max-cudagraph-capture-size MAX_CUDAGRAPH_CAPTURE_SIZE
  --speculative-config SPECULATIVE_CONFIG
  --chat-template CHAT_TEMPLATE
`

func flagOf(args []string, name string) string {
	if i := slices.Index(args, name); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func appendTo(path, line string) {
	file := must(os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644))
	defer file.Close()
	must(file.WriteString(line + "\n"))
}

func runScriptedServer() {
	switch args := os.Args[1:]; {
	case slices.Contains(args, "--help=all"), slices.Contains(args, "--help"):
		help, _ := os.ReadFile("help.txt")
		fmt.Print(cmp.Or(string(help), scriptedHelp))
		os.Exit(0)
	case slices.Contains(args, "--version"), slices.Contains(args, "-c"):
		fmt.Println(cmp.Or(os.Getenv("SCRIPTED_VERSION"), "0.32.0"))
		os.Exit(0)
	}
	s := &scriptedServer{}
	s.record()
	s.slots = make(chan struct{}, cmp.Or(s.Slots, 10_000))
	fmt.Fprintln(os.Stderr, os.Expand(s.Say, func(name string) string { return cmp.Or(os.Getenv(name), strings.Join(os.Args, " ")) }))
	if s.Worker {
		startDetachedWorker()
	}
	if s.IgnoreTERM {
		signal.Ignore(syscall.SIGTERM)
	}
	if s.Busy != nil {
		must(0, nvmlstub.Write(os.Getenv(nvmlstub.StateVariable), *s.Busy))
	}
	for tenth := range s.Downloads {
		fmt.Fprintf(os.Stderr, "\rmodel.safetensors: %dM", tenth)
		time.Sleep(100 * time.Millisecond)
	}
	if s.Daemonize {
		startDetachedWorker()
		os.Exit(0)
	}
	if s.Exit != 0 {
		os.Exit(s.Exit)
	}
	listener := must(listenWithReuse(cmp.Or(flagOf(os.Args, "--port"), "0")))
	fmt.Println("listening on", listener.Addr())
	panic(http.Serve(listener, s))
}

// inImageVariable is set in a container, where the server obeys --host. Elsewhere it stays on loopback.
const inImageVariable = "SCRIPTED_IN_IMAGE"

func listenWithReuse(port string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	host := "127.0.0.1"
	if os.Getenv(inImageVariable) != "" {
		host = flagOf(os.Args, "--host")
	}
	return config.Listen(context.Background(), "tcp", host+":"+port)
}

type scriptedServer struct {
	rule
	slots            chan struct{}
	number           int
	served, inFlight atomic.Int64
}

func (s *scriptedServer) record() {
	earlier, _ := os.ReadFile("launches.jsonl")
	workers, _ := os.ReadFile("workers.log")
	gpuState, _ := os.ReadFile(os.Getenv(nvmlstub.StateVariable))
	l := launch{PID: os.Getpid(), Args: os.Args[1:], Env: os.Environ(), GPUState: string(gpuState)}
	launches := parseLaunches(string(earlier))
	for _, pid := range processesIn(must(os.Getwd())) {
		isServer := slices.ContainsFunc(launches, func(l launch) bool { return l.PID == pid })
		if isServer || slices.Contains(strings.Fields(string(workers)), strconv.Itoa(pid)) {
			l.Leftovers = append(l.Leftovers, pid)
		}
	}
	appendTo("launches.jsonl", string(must(json.Marshal(l))))
	s.number = len(launches) + 1

	var rules []rule
	if script, err := os.ReadFile("script.json"); err == nil {
		must(0, json.Unmarshal(script, &rules))
	}
	for _, r := range rules {
		if (r.Launch == 0 || r.Launch == s.number) && regexp.MustCompile(r.When).MatchString(strings.Join(l.Args, " ")+" ") {
			s.rule = r
			return
		}
	}
}

func startDetachedWorker() {
	worker := &exec.Cmd{Path: must(os.Executable()), Args: []string{"worker"}, Env: []string{}, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	ready := must(worker.StdoutPipe())
	must(0, worker.Start())
	must(ready.Read(make([]byte, 1)))
	appendTo("workers.log", strconv.Itoa(worker.Process.Pid))
}

func runDetachedWorker() {
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE)
	fmt.Println()
	time.Sleep(3 * time.Minute) // only a failed test gets this far
	os.Exit(0)
}

func (s *scriptedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := flagOf(os.Args, "--api-key")
	switch {
	case s.NeverReady:
		http.Error(w, "loading", http.StatusServiceUnavailable)
	case r.URL.Path == "/health":
	case key != "" && r.Header.Get("Authorization") != "Bearer "+key:
		http.Error(w, "wrong key: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	case r.URL.Path == "/metrics":
		fmt.Fprintf(w, "vllm:num_requests_running %d\nvllm:num_preemptions_total %d\n", len(s.slots), s.served.Load())
		fmt.Fprint(w, strings.ReplaceAll(s.MoreMetrics, "$N", fmt.Sprint(s.served.Load())))
	case r.URL.Path == "/v1/models":
		fmt.Fprintf(w, `{"data":[{"id":"scripted","max_model_len":%s}]}`, cmp.Or(os.Getenv("SCRIPTED_CONTEXT"), "8192"))
	case strings.HasSuffix(r.URL.Path, "completions"):
		s.complete(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *scriptedServer) complete(w http.ResponseWriter, r *http.Request) {
	var request struct {
		MaxTokens int `json:"max_tokens"`
		Messages  []struct {
			Role    string
			Content any
		}
		Prompt string
	}
	body, _ := io.ReadAll(r.Body)
	if json.Unmarshal(body, &request) != nil {
		return
	}
	appendTo("bodies.log", strings.TrimSpace(string(body)))
	if key := r.Header.Get("X-Gateway"); key != "" {
		appendTo("headers.log", key)
	}
	words := strings.Fields(cmp.Or(s.Words, "word"))
	for _, message := range request.Messages {
		if message.Role == "system" && s.SystemWords != "" {
			words = strings.Fields(s.SystemWords)
		}
		request.Prompt += fmt.Sprintf(" %v", message.Content)
	}
	appendTo("requests.log", fmt.Sprint("launch ", s.number))
	if request.MaxTokens > 1 {
		appendTo(fmt.Sprintf("prompts-%d.log", s.number), fmt.Sprintf("%.60q", request.Prompt))
	}
	served := int(s.served.Add(1))
	if served == s.LoadedAt {
		must(0, nvmlstub.Write(os.Getenv(nvmlstub.StateVariable), *s.Loaded))
	}
	defer s.inFlight.Add(-1)
	if int(s.inFlight.Add(1)) == s.DieAtInFlight || s.DieAtWords > 0 && len(strings.Fields(request.Prompt)) >= s.DieAtWords {
		fmt.Fprintln(os.Stderr, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
		os.Exit(1)
	}
	if s.DieSaying != "" {
		fmt.Fprintln(os.Stderr, s.DieSaying)
		os.Exit(1)
	}
	if s.Status != 0 && (s.Refusals == 0 || served <= s.Refusals) {
		w.Header().Set("Location", s.Body)
		http.Error(w, s.Body, s.Status)
		return
	}
	if served == s.CompileAt {
		time.Sleep(2 * time.Second)
		fmt.Println("WARNING 03-09 14:02:11 [jit_monitor.py:141] Triton kernel JIT compilation during inference: _fwd_kernel. This causes a latency spike")
	}
	if s.FailEvery > 0 && served%s.FailEvery == 0 {
		http.Error(w, `{"error":{"message":"overloaded"}}`, http.StatusServiceUnavailable)
		return
	}
	if s.SayUnderLoad != "" {
		fmt.Println(s.SayUnderLoad)
	}
	if s.ResetEvery > 0 && served%s.ResetEvery == 0 {
		panic(http.ErrAbortHandler)
	}
	if s.Whole {
		time.Sleep(time.Duration(s.FirstTokenMS) * time.Millisecond)
		fmt.Fprintf(w, `{"choices":[{"message":{"content":%q},"finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`,
			strings.Repeat("字", request.MaxTokens), utf8.RuneCountInString(request.Prompt), request.MaxTokens)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.(http.Flusher).Flush()
	if s.HangAfter != 0 && served > s.HangAfter {
		<-r.Context().Done()
		return
	}
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-r.Context().Done():
		return
	}
	request.MaxTokens = min(request.MaxTokens, cmp.Or(s.CutAt, request.MaxTokens))
	time.Sleep(time.Duration(s.FirstTokenMS) * time.Millisecond)
	for i := range request.MaxTokens {
		fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%q}}]}`+"\n\n", " "+words[i%len(words)])
		w.(http.Flusher).Flush()
		time.Sleep(time.Millisecond)
	}
	fmt.Fprintf(w, `data: {"choices":[{"delta":{},"finish_reason":%q}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n",
		cmp.Or(s.CutReason, "length"), len(strings.Fields(request.Prompt)), request.MaxTokens)
}
