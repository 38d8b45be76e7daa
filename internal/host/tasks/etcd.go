package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
)

// membersTimeout outlasts a restart of etcd, which a new kubelet can cause.
const membersTimeout = time.Minute

// askEtcd reaches etcd as the API server does, which serves for stacked and external
// etcd alike. It tries each endpoint until ask succeeds.
func askEtcd(machine system.Machine, purpose string, ask func(*etcd.Client) error) error {
	server, err := staticpod.Read(machine, staticpod.APIServer)
	if err != nil {
		return fmt.Errorf("finding etcd through the API server's manifest: %w", err)
	}
	var problems []error
	for endpoint := range strings.SplitSeq(server.Flags.Last("etcd-servers"), ",") {
		machine.Logf("%s of etcd at %s", purpose, endpoint)
		client, err := dialEtcd(machine, server.Flags, endpoint)
		if err == nil {
			err = ask(client)
			_ = client.Close() // The answer is in.
		}
		if err == nil {
			return nil
		}
		problems = append(problems, fmt.Errorf("%s of etcd at %q: %w", purpose, endpoint, err))
	}
	return errors.Join(problems...)
}

func dialEtcd(machine system.Machine, flags host.Flags, endpoint string) (*etcd.Client, error) {
	config := etcd.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()}
	// The node's proxy is for packages. The cluster's Secrets must not pass through it.
	config.DialOptions = []grpc.DialOption{grpc.WithNoProxy()}
	if strings.HasPrefix(endpoint, "https://") {
		file := func(flag string) string {
			if flags.Last(flag) == "" {
				return ""
			}
			return machine.Path(flags.Last(flag))
		}
		var err error
		files := transport.TLSInfo{TrustedCAFile: file("etcd-cafile"), CertFile: file("etcd-certfile"), KeyFile: file("etcd-keyfile")}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return etcd.New(config)
}

// etcdMembers is empty unless kubeadm runs etcd on this node.
func etcdMembers(ctx context.Context, machine system.Machine) (names []string, err error) {
	if !machine.Exists(staticpod.Path(staticpod.Etcd)) {
		return nil, nil
	}
	err = askEtcd(machine, "listing the members", func(client *etcd.Client) error {
		ctx, cancel := context.WithTimeout(ctx, membersTimeout)
		defer cancel()
		// The client's own MemberList would give "deadline exceeded" in place of why it cannot connect.
		list, err := etcdserverpb.NewClusterClient(client.ActiveConnection()).
			MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true}, grpc.WaitForReady(true))
		for _, member := range list.GetMembers() {
			names = append(names, cmp.Or(member.GetName(), strings.Join(member.GetPeerURLs(), ",")))
		}
		return err
	})
	slices.Sort(names)
	return names, err
}
