package lab

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

const (
	// prefix starts the name of every namespace and cgroup of the lab.
	prefix      = "nodegate-lab-"
	gatewayName = "gateway"
	// gatewayAddress routes between pod subnets and serves packages and images. It has no route out.
	gatewayAddress = "10.77.0.1"
)

func namespacePath(name string) string { return "/run/netns/" + prefix + name }

func createNamespace(ctx context.Context, name string) error {
	if err := run(ctx, "ip", "netns", "add", prefix+name); err != nil {
		return err
	}
	return run(ctx, "ip", "netns", "exec", prefix+name, "sh", "-euc", "ip link set lo up; echo 1 >/proc/sys/net/ipv4/ip_forward")
}

func configureNamespace(ctx context.Context, name string, commands ...string) error {
	cmd := exec.CommandContext(ctx, "ip", "-netns", prefix+name, "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(cmd)
	return err
}

func (l *Lab) createNetwork(ctx context.Context) error {
	if err := createNamespace(ctx, gatewayName); err != nil {
		return err
	}
	return configureNamespace(ctx, gatewayName,
		"link add switch type bridge",
		"address add "+gatewayAddress+"/24 dev switch",
		"link set switch up")
}

func (n Node) connect(ctx context.Context) error {
	if err := createNamespace(ctx, n.Name); err != nil {
		return err
	}
	port := fmt.Sprintf("port%d", n.Index)
	err := configureNamespace(ctx, gatewayName,
		"link add "+port+" type veth peer name eth0 netns "+prefix+n.Name,
		"link set "+port+" master switch up",
		"route add "+n.podSubnet()+" via "+n.Address())
	if err != nil {
		return err
	}
	return configureNamespace(ctx, n.Name,
		"address add "+n.Address()+"/24 dev eth0",
		"link set eth0 up",
		"route add default via "+gatewayAddress)
}

// Address returns the node's address, which only the lab can reach.
func (n Node) Address() string { return fmt.Sprintf("10.77.0.%d", 10+n.Index) }

func (n Node) podSubnet() string { return fmt.Sprintf("10.244.%d.0/24", n.Index) }

func (n Node) cniConfig() string {
	return fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "lab", "plugins": [
  {"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/cni"}}
]}
`, n.podSubnet())
}
