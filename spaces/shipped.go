package spaces

// ShippedText returns the file of a shipped space, such as "vllm.yaml", with its comments.
func ShippedText(name string) ([]byte, error) { return shipped.ReadFile(name) }
