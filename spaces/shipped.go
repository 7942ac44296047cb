package spaces

import "io/fs"

// ShippedText returns the file of a shipped space, such as "vllm.yaml", with its comments.
func ShippedText(name string) ([]byte, error) { return shipped.ReadFile(name) }

// ShippedNames lists the shipped spaces.
func ShippedNames() []string {
	names, _ := fs.Glob(shipped, "*.yaml") // the pattern is valid
	return names
}
