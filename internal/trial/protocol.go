package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// Protocol changes when a controller and a trial of different releases could misread each other.
	Protocol = 1
	// HeartbeatInterval is how often a controller shows that it is alive.
	HeartbeatInterval = 2 * time.Second
	heartbeatTimeout  = 60 * time.Second
)

// Message is one line of JSON between a controller and its trial. One with only a version is a heartbeat.
type Message struct {
	Version int `json:"v"`

	Spec *Spec `json:"spec,omitempty"`
	Stop bool  `json:"stop,omitempty"`

	Progress *Progress `json:"progress,omitempty"`
	Result   *Result   `json:"result,omitempty"`
}

// Write sends a message.
func Write(w io.Writer, message Message) error {
	message.Version = Protocol
	return json.NewEncoder(w).Encode(message)
}

// Read receives a message.
func Read(decoder *json.Decoder) (Message, error) {
	var message Message
	if err := decoder.Decode(&message); err != nil {
		return Message{}, err
	}
	if message.Version != Protocol {
		return Message{}, fmt.Errorf("the other side speaks protocol %d, and this autotune speaks %d", message.Version, Protocol)
	}
	return message, nil
}

// Serve runs the one trial that a controller asks for. It stops the trial when told to, when its input ends, when
// the heartbeats do, or when its output breaks.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	return serve(ctx, in, out, Run)
}

func serve(ctx context.Context, in io.Reader, out io.Writer, run func(context.Context, Spec, func(Progress)) Result) error {
	decoder := json.NewDecoder(in)
	first, err := Read(decoder)
	if err != nil {
		return fmt.Errorf("reading the trial's spec: %w", err)
	}
	if first.Spec == nil {
		return errors.New("the first message must be the trial's spec")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go watchController(decoder, stop)

	// A controller that does not read must not hold up the trial, least of all its clean-up.
	updates, written := make(chan Progress, 64), make(chan struct{})
	go func() {
		defer close(written)
		for progress := range updates {
			if Write(out, Message{Progress: &progress}) != nil {
				stop()
			}
		}
	}()
	result := run(ctx, *first.Spec, func(progress Progress) {
		select {
		case updates <- progress:
		default:
		}
	})
	close(updates)
	<-written
	return Write(out, Message{Result: &result})
}

func watchController(decoder *json.Decoder, stop func()) {
	defer stop()
	silence := time.AfterFunc(heartbeatTimeout, stop)
	defer silence.Stop()
	for {
		if message, err := Read(decoder); err != nil || message.Stop {
			return
		}
		silence.Reset(heartbeatTimeout)
	}
}
