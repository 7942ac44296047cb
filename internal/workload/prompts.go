package workload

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
	var own [][]int // each a session's turns so far
	for _, turns := range r.turns {
		for n, index := range turns {
			if r.entries[index].messages != nil {
				own = append(own, turns[:n+1])
			}
		}
	}
	count := min(most, len(own))
	for i := range count {
		requests = append(requests, r.request(Stream{Purpose: Measure}, 0, own[i*len(own)/count]))
	}
	return requests, nil
}
