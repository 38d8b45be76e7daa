// Command importer is a stranger's program that uses the drain library.
package main

import (
	"context"
	"log"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodegate/nodegate/drain"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := drain.Run(context.Background(), kubernetes.NewForConfigOrDie(config), os.Args[1], drain.Options{}); err != nil {
		log.Fatal(err)
	}
}
