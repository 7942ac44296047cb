package trial

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

const (
	// Protocol changes when a controller and a trial of different releases could misread each other.
	Protocol = 2
	// HeartbeatInterval is how often each side shows that it is alive.
	HeartbeatInterval = 2 * time.Second
	// HeartbeatTimeout is the silence after which the other side is taken for gone.
	HeartbeatTimeout = 60 * time.Second
)

// Message is one line of JSON between a controller and its trial. One with only a version is a heartbeat.
//
// The trial's process says hello. The controller asks any questions, each of which gets an answer, and then sends
// the spec. Progress and logs follow, and one result.
type Message struct {
	Version int `json:"v"`

	Question *Question `json:"question,omitempty"`
	Spec     *Spec     `json:"spec,omitempty"`
	Stop     bool      `json:"stop,omitempty"`

	Hello    *Hello    `json:"hello,omitempty"`
	Answer   *Answer   `json:"answer,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
	Log      *Chunk    `json:"log,omitempty"`
	Result   *Result   `json:"result,omitempty"`
}

// Hello says that the process has started, which in a queue may be hours after it was asked for.
type Hello struct {
	Release string `json:"release"`
	// Under Slurm.
	Node string `json:"node,omitempty"`
	Job  string `json:"job,omitempty"`
	Step string `json:"step,omitempty"`
}

// Chunk is the next part of a file.
type Chunk struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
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
