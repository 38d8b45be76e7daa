// Command demo shows nodegate's main job on a local cluster. It checks each
// claim before it prints it, and exits with 1 at the first that does not hold.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/test/cluster"
)

const (
	oldVersion = "v1.33.4"
	target     = "worker-1"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "\nerror:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	started := time.Now()
	c, err := cluster.Start(ctx, cluster.Options{Nodes: cluster.Nodes(1, 3, oldVersion), Prometheus: true})
	if err != nil {
		return err
	}
	d := &demo{Cluster: c}
	for _, chapter := range []func(context.Context){d.install, d.refusal, d.forecast, d.upgrade, d.badPatch} {
		chapter(ctx)
	}
	if err := errors.Join(d.err, c.Stop()); err != nil {
		return err
	}
	d.say("All of that held, in %s. To try it yourself: make cluster-up", time.Since(started).Round(time.Second))
	return nil
}

const screenWidth = 100

// demo tells the story. After its first error it does and prints nothing more,
// which lets each chapter read as a script.
type demo struct {
	*cluster.Cluster
	release *cluster.Release
	err     error
}

func (d *demo) do(action func() error) {
	if d.err == nil {
		d.err = action()
	}
}

func (d *demo) print(first, rest, text string) {
	if d.err == nil {
		fmt.Print(wrap(first, rest, text))
	}
}

func (d *demo) heading(title string) {
	d.print("\n\n", "", title)
	d.print("", "", strings.Repeat("=", len(title)))
}

func (d *demo) say(format string, args ...any) { d.print("\n", "", fmt.Sprintf(format, args...)) }

func (d *demo) quote(text string) {
	for line := range strings.Lines(text) {
		d.print("  ", "      ", strings.TrimRight(line, "\n"))
	}
}

// claim prints the claim if it holds, and ends the demo if not.
func (d *demo) claim(holds bool, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if d.err == nil && !holds {
		d.err = fmt.Errorf("this does not hold: %s", text)
	}
	d.print("  ✓ ", "    ", text)
}

// run runs a command line whose arguments have no spaces.
func (d *demo) run(ctx context.Context, line string) cluster.Result {
	if d.err != nil {
		return cluster.Result{}
	}
	words := strings.Fields(line)
	return cluster.Run(d.Command(ctx, words[0], words[1:]...))
}

// must runs a command line off screen, and ends the demo if it fails.
func (d *demo) must(ctx context.Context, line string) { d.do(d.run(ctx, line).Err) }

// show runs a command line on screen.
func (d *demo) show(ctx context.Context, line string) cluster.Result {
	d.print("\n  $ ", "      ", line)
	result := d.run(ctx, line)
	d.quote(result.Output())
	return result
}

// await runs a command line off screen until its output has the text.
func (d *demo) await(ctx context.Context, line, text string) {
	d.do(func() error {
		return cluster.Poll(ctx, fmt.Sprintf("%q from %s", text, line), func(ctx context.Context) error {
			if output := d.run(ctx, line).Output(); !strings.Contains(output, text) {
				return fmt.Errorf("it says %q", output)
			}
			return nil
		})
	})
}

func hasAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// wrap breaks a line at spaces, and starts the pieces with first and then rest.
func wrap(first, rest, text string) string {
	room := screenWidth - len(rest)
	if len(text) <= room {
		return first + text + "\n"
	}
	cut := strings.LastIndexByte(text[:room], ' ')
	if cut <= 0 {
		return first + text + "\n"
	}
	return first + text[:cut] + "\n" + wrap(rest, rest, text[cut+1:])
}
