package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// StopSignal ends a trial that runs under srun, which passes it on. It also makes an srun that waits leave the queue.
const StopSignal = syscall.SIGUSR2

// Serve answers a controller, and runs the one trial that it asks for. It stops when told to, when its input ends,
// when the heartbeats do, or when its output breaks.
func Serve(ctx context.Context, release string, in io.Reader, out io.Writer) error {
	ctx, stop := signal.NotifyContext(ctx, StopSignal)
	defer stop()
	hello := Hello{Release: release, Node: os.Getenv("SLURMD_NODENAME"), Job: os.Getenv("SLURM_JOB_ID"), Step: os.Getenv("SLURM_STEP_ID")}
	return serve(ctx, hello, in, out, runUnlessFrozen)
}

func serve(ctx context.Context, hello Hello, in io.Reader, out io.Writer, run func(context.Context, Spec, *sendQueue) Result) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	requests := make(chan Message)
	go listen(ctx, json.NewDecoder(in), requests, stop)
	queue := newSendQueue(out, stop)
	queue.send(Message{Hello: &hello})
	var queries queryHandler
	defer queries.close()
	for {
		select {
		case request := <-requests:
			if request.Spec != nil {
				queue.send(Message{Result: new(run(ctx, *request.Spec, queue))})
				return queue.close()
			}
			queue.send(Message{Answer: new(queries.answer(ctx, *request.Question))})
		case <-ctx.Done():
			_ = queue.close() // nothing in it matters now
			if err := context.Cause(ctx); !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
				return fmt.Errorf("waiting for the trial's spec: %w", err)
			}
			return nil
		}
	}
}

func listen(ctx context.Context, decoder *json.Decoder, requests chan<- Message, stop context.CancelCauseFunc) {
	silence := time.AfterFunc(HeartbeatTimeout, func() { stop(errors.New("the controller stopped responding")) })
	defer silence.Stop()
	for {
		message, err := Read(decoder)
		if err != nil || message.Stop {
			stop(err)
			return
		}
		silence.Reset(HeartbeatTimeout)
		if message.Spec != nil || message.Question != nil {
			select {
			case requests <- message:
			case <-ctx.Done():
			}
		}
	}
}
