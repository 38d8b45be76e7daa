// Rebooter is a small kured, made of nodegate's libraries. Run on a node at boot and
// then from a timer, it reboots the node when an update asks for that and the policy
// allows it. Its copies share one budget with each other and with nodegate's webhook:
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

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
)

const owner = "rebooter"

var (
	node       = flag.String("node", "", "this node's name")
	policyFile = flag.String("policy", "policy.yaml", "the gates to wait for")
	namespace  = flag.String("namespace", "nodegate", "where the slots are stored")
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
		return errors.New("usage: rebooter -node NAME [-policy FILE] [-namespace NAME] [-sentinel FILE] COMMAND")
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

	text, err := os.ReadFile(*policyFile)
	if err != nil {
		return err
	}
	policy, err := gates.Parse(text)
	if err != nil {
		return err
	}
	collector := gates.NewCollector(client, policy, gates.Options{})
	store := slots.New(client, collector, slots.Options{Namespace: *namespace})

	if _, err := os.Stat(*sentinel); errors.Is(err, os.ErrNotExist) {
		// Both undo only what is ours.
		if err := drain.Uncordon(ctx, client, *node, owner); err != nil {
			return err
		}
		return store.Release(ctx, *node, owner)
	} else if err != nil {
		return err
	}
	go collector.Run(ctx)
	if err := awaitSlot(ctx, store); err != nil {
		return err
	}
	if err := reboot(ctx, client, command); err != nil {
		return errors.Join(err, store.Release(context.WithoutCancel(ctx), *node, owner))
	}
	return nil
}

func awaitSlot(ctx context.Context, store *slots.Store) error {
	told := ""
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		verdict, err := store.Acquire(ctx, *node, owner)
		if !verdict.Allowed && verdict.Message != told {
			told = verdict.Message
			log.Println(told)
		}
		return verdict.Allowed, err
	})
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
