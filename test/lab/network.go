package lab

import (
	"context"
	"fmt"
	"hash/crc32"
	"os/exec"
	"strings"
)

const (
	gatewayName = "gateway"
	// gatewayAddress routes between pod subnets and serves packages and images. It has no route out.
	gatewayAddress = "10.77.0.1"
)

// Prefix starts the name of every namespace and cgroup of the lab, and keeps it apart from other checkouts' labs.
func (l *Lab) Prefix() string {
	return fmt.Sprintf("nodegate-lab-%08x-", crc32.ChecksumIEEE([]byte(l.root)))
}

func (l *Lab) namespacePath(name string) string { return "/run/netns/" + l.Prefix() + name }

func (l *Lab) createNamespace(ctx context.Context, name string) error {
	if err := run(ctx, "ip", "netns", "add", l.Prefix()+name); err != nil {
		return err
	}
	return run(ctx, "ip", "netns", "exec", l.Prefix()+name, "sh", "-euc", "ip link set lo up; echo 1 >/proc/sys/net/ipv4/ip_forward")
}

func (l *Lab) configureNamespace(ctx context.Context, name string, commands ...string) error {
	cmd := exec.CommandContext(ctx, "ip", "-netns", l.Prefix()+name, "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(cmd)
	return err
}

func (l *Lab) createNetwork(ctx context.Context) error {
	if err := l.createNamespace(ctx, gatewayName); err != nil {
		return err
	}
	return l.configureNamespace(ctx, gatewayName,
		"link add switch type bridge",
		"address add "+gatewayAddress+"/24 dev switch",
		"link set switch up")
}

func (l *Lab) connect(ctx context.Context, n Node) error {
	if err := l.createNamespace(ctx, n.Name); err != nil {
		return err
	}
	port := fmt.Sprintf("port%d", n.Index)
	err := l.configureNamespace(ctx, gatewayName,
		"link add "+port+" type veth peer name eth0 netns "+l.Prefix()+n.Name,
		"link set "+port+" master switch up",
		"route add "+n.podSubnet()+" via "+n.Address())
	if err != nil {
		return err
	}
	return l.configureNamespace(ctx, n.Name,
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
