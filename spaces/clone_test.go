package spaces

import "testing"

func TestAClonesParametersAndExpressionsAreItsOwn(t *testing.T) {
	space, err := Parse("s.yaml", []byte("command: serve\nparams: {a: [1, 2], b: {values: [1, 2], when: a > 1}}\nconstraints: a >= b"), nil)
	if err != nil {
		t.Fatal(err)
	}
	clone := space.Clone()
	clone.Command.Args[0], clone.Param("b").Values[0] = "other", Number(9)
	clone.Drop(clone.Param("a"))
	if len(clone.Constraints()) != 0 || clone.Param("b").IsConditional() {
		t.Error("the clone's expressions outlived their parameter")
	}
	if b := space.Param("b"); space.Command.Args[0] != "serve" || len(space.Params) != 2 || len(space.Constraints()) != 1 || !b.IsConditional() || b.Values[0] != Number(1) {
		t.Errorf("the original changed: %+v", space)
	}
}
