package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/runclient"
	"github.com/nodegate/nodegate/internal/timetext"
)

// span is a flag for a length of time, spelt as in a policy: 90m, 2d.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return timetext.Duration(*s).String()
}

func (s *span) Set(value string) error { return (*timetext.Duration)(s).UnmarshalText([]byte(value)) }

// instant is a flag for a point in time. A time of day without a zone is local.
type instant struct{ time *time.Time }

func (i *instant) Type() string { return "time" }

func (i *instant) String() string {
	if i.time == nil {
		return ""
	}
	return i.time.Format(time.RFC3339)
}

func (i *instant) Set(value string) error {
	parsed, err := timetext.ParseTime(value, time.Local)
	if err != nil {
		return errors.New(`write a time such as 2027-01-04T03:00:00Z, a local one such as "2027-01-04 03:00", or a date in UTC such as 2027-01-04`)
	}
	i.time = &parsed
	return nil
}

// nodeName accepts a name as `kubectl get -o name` prints it.
func nodeName(arg string) string {
	return strings.TrimPrefix(strings.TrimPrefix(arg, "node/"), "nodes/")
}

// listNodes reads only their metadata.
func (a *app) listNodes(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	if err := a.connect(); err != nil {
		return nil, err
	}
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	if err := a.client.List(ctx, nodes); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return nodes.Items, nil
}

// findNodes catches a mistyped name, for a user who may read nodes.
func (a *app) findNodes(ctx context.Context, names []string) error {
	for _, name := range names {
		if _, err := a.clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("reading the node: %w", err)
		}
	}
	return nil
}

func distinct(names []string, clean func(string) string) []string {
	var kept []string
	for _, name := range names {
		if name = clean(name); !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// runAndNode reads the arguments [RUN] [NODE]. A lone one is a node unless a run has that name.
func runAndNode(runs runclient.Runs, args []string) (run, node string) {
	switch {
	case len(args) == 0:
		return "", ""
	case len(args) > 1:
		return args[0], nodeName(args[1])
	case runs.Has(args[0]):
		return args[0], ""
	}
	return "", nodeName(args[0])
}

// optionalRunAndNode reads the arguments [RUN] NODE.
func optionalRunAndNode(args []string) (run, node string) {
	if len(args) == 1 {
		return "", nodeName(args[0])
	}
	return args[0], nodeName(args[1])
}

// readFileUpTo is [decode.ReadFile], with "-" for standard input.
func (a *app) readFileUpTo(file string, limit int64) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(io.LimitReader(a.in, limit+1))
	}
	return decode.ReadFile(file, limit)
}

func inputName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return printable(file)
}

// refuseBlankFlags catches a script's unset variable. Read as absent, -l "$POOL" would select every node.
func refuseBlankFlags(cmd *cobra.Command) (err error) {
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		text := flag.Value.String()
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			text = strings.Join(list.GetSlice(), "")
		}
		if flag.Changed && strings.HasPrefix(flag.Value.Type(), "string") && strings.TrimSpace(text) == "" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}
