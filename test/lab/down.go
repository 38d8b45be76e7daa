package lab

import (
	"context"
	"os"
)

// Down ends every process of the lab and removes its cgroups, namespaces and files. The cache stays.
// It can be run again after a failure, and on a lab that never finished starting.
func (l *Lab) Down(ctx context.Context) error {
	names := []string{gatewayName}
	for _, n := range l.Nodes {
		names = append(names, n.Name)
	}
	for _, name := range names {
		if err := l.remove(ctx, name); err != nil {
			return err
		}
	}
	// The nodes' mounts were all in namespaces of their own, and went with their processes.
	return os.RemoveAll(l.path())
}

func (l *Lab) remove(ctx context.Context, name string) error {
	for _, dir := range l.cgroups(name) {
		if err := await(ctx, name+" to stop", func() error { return removeCgroup(dir) }); err != nil {
			return err
		}
	}
	if !exists(l.namespacePath(name)) {
		return nil
	}
	return run(ctx, "ip", "netns", "delete", l.Prefix()+name)
}
