package gates

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// checkProperty draws the same cases on every run, unless -rapid.seed is given.
func checkProperty(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}
