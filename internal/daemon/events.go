package daemon

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/tmaxmax/go-sse"
)

// heartbeat is well within writeTimeout, and within a proxy's idle timeout.
const heartbeat = 10 * time.Second

// streamEvents sends the whole study at once and at each change, so a client that reconnects has missed nothing.
func (s *server) streamEvents(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.queue.Study(r.PathValue("id")); err != nil {
		return err
	}
	w.Header().Set("X-Accel-Buffering", "no")
	stream, err := sse.Upgrade(w, r)
	if err != nil {
		return err
	}
	s.follow(r, func(m *sse.Message) bool { return stream.Send(m) == nil && stream.Flush() == nil })
	return nil
}

// follow returns when the study has ended, or the client has gone or signed out.
func (s *server) follow(r *http.Request, send func(*sse.Message) bool) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for sent := ""; s.hasToken(r) || s.hasSession(r); {
		changed := s.queue.Changed()
		study, over := s.queue.Latest(r.PathValue("id"))
		if encoded, _ := json.Marshal(study); string(encoded) != sent {
			sent = string(encoded)
			message := &sse.Message{Type: sse.Type("study")}
			if message.AppendData(sent); !send(message) {
				return
			}
		}
		if over {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		case <-beat.C:
			message := &sse.Message{}
			if message.AppendComment("alive"); !send(message) {
				return
			}
		}
	}
}
