package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
)

// The keys of Result.Errors, beside http-STATUS.
const (
	causeRefused     = "connection-refused"
	causeReset       = "connection-reset"
	causeNetwork     = "network"
	causeTimeout     = "timeout"
	causeTooLong     = "context-exceeded"
	causeStreamError = "stream-error"
	causeStreamCut   = "stream-cut"
	causeEmpty       = "no-tokens"
	causeCutShort    = "cut-short"
	causeBadResponse = "bad-response"
	causeHung        = "hung"
	causeAbandoned   = "abandoned"
	causeInterrupted = "interrupted"
	causeClientLimit = "client-limit"
)

// ErrClientLimit marks a run that overloaded the client, not the server.
var ErrClientLimit = errors.New("the load generator reached its own limit, which says nothing about the server")

// Why a request or a run was ended from this side.
var (
	errTimeout = errors.New("no complete answer within the request timeout")
	errHung    = errors.New("the server stopped producing tokens")
	errGaveUp  = errors.New("the server fails every request")
	errPastEnd = errors.New("the server cannot parse what the model writes past its own end, which ignore_eos asks for")
)

// failure is why one request failed: a stable name, and the server's error message if it sent one.
type failure struct{ cause, message string }

func (f *failure) Error() string { return f.message }

var tooLongPattern = regexp.MustCompile(`(?i)context[ _-]?(length|size|window)|max_model_len|maximum model length|too long`)

var (
	loadingPattern    = regexp.MustCompile(`(?i)\b(loading|starting|warming up|not ready)\b`)
	noTemplatePattern = regexp.MustCompile(`must provide a chat template|chat_template is not set`)
)

// The messages of these failures open with, or hold, a fixed phrase.
const (
	stillLoading = "the server is still loading: "
	// harmonyError comes from the parser of gpt-oss's format.
	harmonyError = "while expecting start token"
)

func (f *failure) isLoading() bool { return f != nil && strings.HasPrefix(f.message, stillLoading) }
func (f *failure) isPastEnd() bool { return f != nil && strings.Contains(f.message, harmonyError) }

// httpFailure reads a response whose status is not 200.
func httpFailure(response *http.Response) *failure {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status alone will do if this fails
	f := &failure{fmt.Sprintf("http-%d", response.StatusCode), fmt.Sprintf("HTTP %d", response.StatusCode)}
	if message := errorMessage(string(body)); message != "" {
		f.message += ": " + message
	}
	switch location := response.Header.Get("Location"); {
	case response.StatusCode/100 == 3 && location != "":
		f.message = fmt.Sprintf("HTTP %d: the server redirects to %s", response.StatusCode, errorMessage(location))
	case response.StatusCode/100 == 4 && tooLongPattern.Match(body):
		f.cause = causeTooLong
	case response.StatusCode == http.StatusServiceUnavailable && loadingPattern.Match(body):
		f.message = stillLoading + f.message
	case noTemplatePattern.Match(body):
		f.message += " (use --api completions for a model without a chat template)"
	}
	return f
}

// errorMessage finds the message in an error body, as one short line.
func errorMessage(body string) string {
	const limit = 400
	for _, path := range []string{"error.message", "message", "error", "detail"} {
		if found := gjson.Get(body, path); found.Type == gjson.String {
			body = found.Str
			break
		}
	}
	body = strings.Join(strings.Fields(body), " ")
	if len(body) > limit {
		body = body[:limit] + "..."
	}
	return strings.ToValidUTF8(body, "")
}

func classify(ctx context.Context, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	switch reason := context.Cause(ctx); {
	case errors.Is(reason, errTimeout):
		return &failure{causeTimeout, reason.Error()}
	case errors.Is(reason, errHung):
		return &failure{causeHung, reason.Error()}
	case errors.Is(reason, errGaveUp):
		return &failure{causeAbandoned, reason.Error()}
	case reason != nil:
		return &failure{causeInterrupted, "the run was interrupted"}
	}
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return &failure{causeClientLimit, "out of file descriptors; raise ulimit -n, or lower the load"}
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return &failure{causeClientLimit, "out of local ports; lower the load"}
	case errors.Is(err, syscall.ECONNREFUSED):
		return &failure{causeRefused, err.Error()}
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return &failure{causeReset, err.Error()}
	case errors.Is(err, io.EOF):
		return &failure{causeReset, "the server closed the connection without an answer"}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &failure{causeStreamCut, "the server closed the connection in the middle of an answer"}
	}
	return &failure{causeNetwork, err.Error()}
}
