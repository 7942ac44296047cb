package engine

import (
	"encoding/json"
	"os"

	"gopkg.in/yaml.v3"

	"autotune/spaces"
)

// setting returns the value that a command gives a flag, itself or through its --config file.
func (in *Installed) setting(command spaces.Command, flag string) (spaces.Value, bool) {
	if value, isSet := command.Flag(in, flag); isSet || in.helpStyle != argparseHelp {
		return value, isSet
	}
	path, _ := command.Flag(in, "config")
	content, _ := os.ReadFile(HostPath(command, path.String())) // the server will say what is wrong with its file
	var settings map[string]any
	_ = yaml.Unmarshal(content, &settings)
	for key, given := range settings {
		var value spaces.Value
		if encoded, err := json.Marshal(given); err == nil && in.Flag(key).ID == in.Flag(flag).ID && value.UnmarshalJSON(encoded) == nil {
			return value, true
		}
	}
	return spaces.Value{}, false
}
