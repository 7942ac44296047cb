package engine

// Observability is how an engine's logs and metrics are read.
type Observability struct{}
