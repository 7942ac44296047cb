package trial

import (
	"errors"
	"io"
	"sync"
	"time"
)

const (
	maxQueuedProgress = 64
	maxChunkBytes     = 64 << 10
)

// outbox queues what a trial says. A controller that does not read must not hold up the trial, least of all its
// clean-up. The queue is bounded, as logs are.
type outbox struct {
	wake    chan struct{}
	written chan struct{} // after each message
	done    chan error

	mu     sync.Mutex
	queue  []Message
	closed bool
}

func newOutbox(out io.Writer, broken func(error)) *outbox {
	o := &outbox{wake: make(chan struct{}, 1), written: make(chan struct{}, 1), done: make(chan error, 1)}
	go func() {
		err := o.deliver(out)
		if err != nil {
			broken(err)
		}
		o.done <- err
	}()
	return o
}

func (o *outbox) deliver(out io.Writer) error {
	for {
		o.mu.Lock()
		messages, closed := o.queue, o.closed
		o.queue = nil
		o.mu.Unlock()
		if len(messages) == 0 {
			if closed {
				return nil
			}
			select {
			case <-o.wake:
				continue
			case <-time.After(HeartbeatInterval):
				messages = []Message{{}}
			}
		}
		for _, message := range messages {
			if err := Write(out, message); err != nil {
				return err
			}
			nudge(o.written)
		}
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (o *outbox) send(message Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer nudge(o.wake)
	if message.Progress != nil && len(o.queue) >= maxQueuedProgress {
		return
	}
	if n := len(o.queue); n > 0 && message.Log != nil {
		if last := o.queue[n-1].Log; last != nil && last.Name == message.Log.Name && len(last.Data) < maxChunkBytes {
			last.Data = append(last.Data, message.Log.Data...)
			return
		}
	}
	o.queue = append(o.queue, message)
}

func (o *outbox) report(progress Progress) { o.send(Message{Progress: &progress}) }

// close waits for the queue to empty, for as long as the controller keeps reading.
func (o *outbox) close() error {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	nudge(o.wake)
	for {
		select {
		case err := <-o.done:
			return err
		case <-o.written:
		case <-time.After(HeartbeatTimeout):
			return errors.New("the controller does not read")
		}
	}
}

// sentLog is a log that the controller keeps, as it is on another machine.
type sentLog struct {
	box  *outbox
	name string
}

func (l sentLog) WriteString(text string) (int, error) {
	l.box.send(Message{Log: &Chunk{Name: l.name, Data: []byte(text)}})
	return len(text), nil
}

func (sentLog) Close() error { return nil }
