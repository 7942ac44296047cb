package daemon

import (
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"

	"autotune/internal/daemon/queue"
)

func TestOpenAPIDescribesEveryRouteAndNoOther(t *testing.T) {
	description, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = description.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	var described, served []string
	for path, item := range description.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	for _, route := range (&server{}).routes() {
		served = append(served, strings.NewReplacer("{$}", "", "...}", "}").Replace(route.pattern))
	}
	slices.Sort(described)
	slices.Sort(served)
	if diff := cmp.Diff(described, served); diff != "" {
		t.Errorf("-openapi.yaml +routes:\n%s", diff)
	}

	var states []queue.State
	for _, state := range description.Components.Schemas["Study"].Value.Properties["state"].Value.Enum {
		states = append(states, queue.State(state.(string)))
	}
	if diff := cmp.Diff(states, queue.States); diff != "" {
		t.Errorf("-openapi.yaml +states:\n%s", diff)
	}
}
