// Rebooter is a small kured, made of nodegate's two libraries. Run on a node at
// boot and then from a timer, it reboots the node when an update asks for that
// and the policy allows it:
//
//	rebooter -node worker-1 -policy policy.yaml systemctl reboot
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
)

const owner = "rebooter"

var (
	node       = flag.String("node", "", "this node's name")
	policyFile = flag.String("policy", "policy.yaml", "the gates to wait for")
	sentinel   = flag.String("sentinel", "/var/run/reboot-required", "the file that asks for a reboot")
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(command []string) error {
	if *node == "" || len(command) == 0 {
		return errors.New("usage: rebooter -node NAME [-policy FILE] [-sentinel FILE] COMMAND")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}

	if _, err := os.Stat(*sentinel); errors.Is(err, os.ErrNotExist) {
		return drain.Uncordon(ctx, client, *node, owner) // only our own cordon
	} else if err != nil {
		return err
	}
	if err := awaitGates(ctx, client); err != nil {
		return err
	}
	return reboot(ctx, client, command)
}

func awaitGates(ctx context.Context, client kubernetes.Interface) error {
	text, err := os.ReadFile(*policyFile)
	if err != nil {
		return err
	}
	policy, err := gates.Parse(text)
	if err != nil {
		return err
	}
	collector := gates.NewCollector(client, policy, gates.Options{})
	go collector.Run(ctx)
	for {
		select {
		case <-collector.Changes():
		case <-time.After(time.Minute): // windows open with time alone
		case <-ctx.Done():
			return ctx.Err()
		}
		verdict := collector.MayReboot(*node)
		if verdict.Allowed {
			return nil
		}
		log.Println(verdict.Message)
	}
}

func reboot(ctx context.Context, client kubernetes.Interface, command []string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	_, err := drain.Run(ctx, client, *node, drain.Options{
		Owner:     owner,
		OnBlocked: []drain.Action{drain.Surge},
		Progress:  func(result drain.Result) { log.Println(result.Summary()) },
	})
	if err != nil {
		return err // Run has undone its cordon and its surges.
	}
	if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("rebooting: %w: %s", err, output)
	}
	return nil
}
