package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

func TestOverrideFlags(t *testing.T) {
	now := time.Date(2027, 1, 4, 3, 0, 0, 0, time.UTC)
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("east", 3600)
	for _, tc := range []struct{ args, want string }{
		{"node/n1|n1|--for=1d|--reason=x", "holds all gates open for n1 until 2027-01-05T03:00:01Z"},
		{"--gates=a, b,a|--until=2027-02-01|--reason=x", "holds a, b open for all nodes until 2027-02-01T00:00:00Z"},
		{"--until=2027-02-01 00:00|--reason=x", "until 2027-01-31T23:00:00Z"},
		{"--from=2027-01-08T18:00+01:00|--for=90m|--reason=x", "from 2027-01-08T17:00:00Z until 2027-01-08T18:30:00Z"},
		{"--reason=x", "either --for or --until"},
		{"--for=1h|--until=2027-02-01|--reason=x", "either --for or --until"},
		{"--for=5|--reason=x", "give a unit"},
		{"--until=04/01/2027|--reason=x", "write a time such as"},
		{"--until=2026-12-01|--reason=x", "before it takes effect"},
		{"--from=2027-03-01|--until=2027-02-01|--reason=x", "before it takes effect"},
		{"--for=1h|--reason= ", "say why"},
		{"--gates=|--for=1h|--reason=x", "is empty"},
		{"|--for=1h|--reason=x", "is empty"},
	} {
		o, cmd := overrideOptions{state: v1alpha1.OverrideOpen}, &cobra.Command{}
		o.addFlags(cmd)
		err := cmd.ParseFlags(strings.Split(tc.args, "|"))
		var spec v1alpha1.GateOverrideSpec
		if err == nil {
			spec, err = o.spec(cmd.Flags().Args(), now)
		}
		got := describeOverride(&spec)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.args, got, tc.want)
		}
	}
}
