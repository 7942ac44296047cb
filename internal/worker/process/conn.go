package process

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"autotune/internal/trial"
	"autotune/internal/worker"
)

// conn is the controller's end of the protocol.
type conn struct {
	// maxSilence is how long a silence may last, or 0 for a process whose end we would see.
	maxSilence time.Duration

	in       io.WriteCloser
	outgoing chan trial.Message
	incoming chan trial.Message // closed after readErr is set
	readErr  error
	done     chan struct{}
}

func newConn(in io.WriteCloser, out io.Reader, maxSilence time.Duration) *conn {
	// Buffered for a request and a stop, so that a pipe that nobody reads blocks no caller.
	c := &conn{maxSilence: maxSilence, in: in, outgoing: make(chan trial.Message, 2), incoming: make(chan trial.Message), done: make(chan struct{})}
	go func() {
		c.readErr = c.read(out)
		close(c.incoming)
	}()
	return c
}

func (c *conn) read(out io.Reader) error {
	stream, err := skipBanner(out)
	if err != nil {
		return err
	}
	for decoder := json.NewDecoder(stream); ; {
		message, err := trial.Read(decoder)
		if err != nil {
			return err
		}
		select {
		case c.incoming <- message:
		case <-c.done: // read on, so that a trial that is stopping can finish writing
		}
	}
}

// skipBanner skips what a login script or a prolog prints before the first message.
func skipBanner(out io.Reader) (io.Reader, error) {
	for lines := bufio.NewReader(out); ; {
		line, err := lines.ReadSlice('\n')
		if at := bytes.Index(line, []byte(`{"v":`)); at >= 0 {
			return io.MultiReader(bytes.NewReader(bytes.Clone(line[at:])), lines), nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

func (c *conn) write() {
	for {
		var message trial.Message
		select {
		case <-c.done:
			return
		case message = <-c.outgoing:
		case <-time.After(trial.HeartbeatInterval):
		}
		if trial.Write(c.in, message) != nil {
			return // the reader will find out why
		}
	}
}

func (c *conn) receive(ctx context.Context, maxSilence time.Duration) (trial.Message, error) {
	var silence <-chan time.Time
	if maxSilence > 0 {
		silence = time.After(maxSilence)
	}
	select {
	case message, open := <-c.incoming:
		if !open {
			return message, c.readErr
		}
		return message, nil
	case <-silence:
		return trial.Message{}, fmt.Errorf("no response for %v", maxSilence)
	case <-ctx.Done():
		return trial.Message{}, context.Cause(ctx)
	}
}

// readHello waits for the process to start. Heartbeats begin only then: a night in a queue would fill the pipe.
func (c *conn) readHello(ctx context.Context, maxSilence time.Duration) (trial.Hello, error) {
	message, err := c.receive(ctx, maxSilence)
	if err != nil {
		return trial.Hello{}, err
	} else if message.Hello == nil {
		return trial.Hello{}, errors.New("its first message was not a handshake")
	}
	go c.write()
	return *message.Hello, nil
}

// Ask returns a [worker.ErrLost] if no answer comes, and else the answer's own error.
func (c *conn) Ask(ctx context.Context, question trial.Question) (trial.Answer, error) {
	select {
	case c.outgoing <- trial.Message{Question: &question}:
	default:
		return trial.Answer{}, fmt.Errorf("%w: its earlier requests were not read", worker.ErrLost)
	}
	for {
		switch message, err := c.receive(ctx, c.maxSilence); {
		case err != nil:
			return trial.Answer{}, fmt.Errorf("%w: %w", worker.ErrLost, err)
		case message.Answer != nil && message.Answer.Error != "":
			return *message.Answer, errors.New(message.Answer.Error)
		case message.Answer != nil:
			return *message.Answer, nil
		}
	}
}

// run sends the spec, and hands on what comes until the result. Ending ctx asks the trial to stop.
func (c *conn) run(ctx context.Context, spec trial.Spec, report func(trial.Progress), onLog func(trial.Chunk)) (trial.Result, error) {
	c.outgoing <- trial.Message{Spec: &spec}
	defer context.AfterFunc(ctx, func() { c.outgoing <- trial.Message{Stop: true} })()
	for {
		switch message, err := c.receive(context.WithoutCancel(ctx), c.maxSilence); {
		case err != nil:
			return trial.Result{}, err
		case message.Result != nil:
			return *message.Result, nil
		case message.Progress != nil:
			report(*message.Progress)
		case message.Log != nil:
			onLog(*message.Log)
		}
	}
}

// close ends the trial's input, which stops it.
func (c *conn) close() {
	close(c.done)
	c.in.Close()
}
