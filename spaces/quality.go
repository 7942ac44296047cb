package spaces

import "gopkg.in/yaml.v3"

// Quality is how a space wants its lossy configurations judged. Every part is optional.
type Quality struct {
	Command string  // the user's own evaluation, for sh -c
	Metric  Setting // which of its numbers counts
	MaxLoss Setting
}

func (s *Space) parseQuality(node *yaml.Node) error {
	if node == nil {
		return nil
	}
	fields := map[string]*yaml.Node{"command": node}
	var err error
	if node.Kind != yaml.ScalarNode {
		if fields, err = s.fields(node, "quality", "command", "metric", "max-loss"); err != nil {
			return err
		}
	}
	var command Setting
	for key, setting := range map[string]*Setting{"command": &command, "metric": &s.Quality.Metric, "max-loss": &s.Quality.MaxLoss} {
		if *setting, err = s.setting(fields[key], "quality's "+key); err != nil {
			return err
		}
	}
	if command.Value == "" && (fields["command"] != nil || s.Quality.Metric.Value != "" || s.Quality.MaxLoss.Value == "") {
		return s.Errorf(node.Line, "quality needs a command, or else only max-loss")
	}
	s.Quality.Command = spaceAfterContinuation.ReplaceAllString(command.Value, "\\\n")
	s.Secrets.findInScript(s.Quality.Command)
	return nil
}
