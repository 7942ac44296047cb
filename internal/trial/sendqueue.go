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

// sendQueue buffers a trial's messages, so that a controller that does not read cannot block the trial or its
// clean-up. It is bounded: progress is dropped, and logs have a size limit.
type sendQueue struct {
	wake    chan struct{}
	written chan struct{} // after each message
	done    chan error

	mu       sync.Mutex
	messages []Message
	closed   bool
}

func newSendQueue(out io.Writer, onError func(error)) *sendQueue {
	q := &sendQueue{wake: make(chan struct{}, 1), written: make(chan struct{}, 1), done: make(chan error, 1)}
	go func() {
		err := q.deliver(out)
		if err != nil {
			onError(err)
		}
		q.done <- err
	}()
	return q
}

func (q *sendQueue) deliver(out io.Writer) error {
	for {
		q.mu.Lock()
		batch, closed := q.messages, q.closed
		q.messages = nil
		q.mu.Unlock()
		if len(batch) == 0 {
			if closed {
				return nil
			}
			select {
			case <-q.wake:
				continue
			case <-time.After(HeartbeatInterval):
				batch = []Message{{}}
			}
		}
		for _, message := range batch {
			if err := Write(out, message); err != nil {
				return err
			}
			notify(q.written)
		}
	}
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (q *sendQueue) send(message Message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer notify(q.wake)
	if message.Progress != nil && message.Progress.Notes == nil && len(q.messages) >= maxQueuedProgress {
		return
	}
	if n := len(q.messages); n > 0 && message.Log != nil {
		if last := q.messages[n-1].Log; last != nil && last.Name == message.Log.Name && len(last.Data) < maxChunkBytes {
			last.Data = append(last.Data, message.Log.Data...)
			return
		}
	}
	q.messages = append(q.messages, message)
}

func (q *sendQueue) report(progress Progress) { q.send(Message{Progress: &progress}) }

// close waits for the queue to empty, for as long as the controller keeps reading.
func (q *sendQueue) close() error {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	notify(q.wake)
	for {
		select {
		case err := <-q.done:
			return err
		case <-q.written:
		case <-time.After(HeartbeatTimeout):
			return errors.New("the controller is not reading")
		}
	}
}

// remoteLog sends a log to a controller on another machine.
type remoteLog struct {
	queue *sendQueue
	name  string
}

func (l remoteLog) WriteString(text string) (int, error) {
	l.queue.send(Message{Log: &Chunk{Name: l.name, Data: []byte(text)}})
	return len(text), nil
}

func (remoteLog) Close() error { return nil }
