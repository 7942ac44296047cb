package workload

import "slices"

// OwnPrompts returns up to most of the requests whose text is the user's, spread evenly over those that a run sends.
func (s Spec) OwnPrompts(most int) (requests []Request, _ error) {
	if s.File == "" {
		return nil, nil
	}
	w, err := Open(s)
	if err != nil {
		return nil, err
	}
	r, err := w.replay()
	if err != nil {
		return nil, err
	}
	r.entries = slices.DeleteFunc(r.entries, func(e entry) bool { return e.messages == nil })
	count := min(most, len(r.entries))
	for i := range count {
		requests = append(requests, r.request(Stream{Purpose: Measure}, 0, i*len(r.entries)/count))
	}
	return requests, nil
}
