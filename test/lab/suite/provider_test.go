//go:build lab

package suite

import (
	"context"
	"encoding/json"
	"strings"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/lab"
)

// replaceJobs stands in for a cloud provider: one Job has the spare machine join, and the other stops the old one's kubelet.
func replaceJobs(ctx context.Context, old, spare lab.Node) *v1alpha1.ReplaceExecutor {
	join, err := cluster.JoinCommand(ctx)
	Expect(err).NotTo(HaveOccurred())
	offer(ctx, spare, strings.Join(join, " "))
	offer(ctx, old, "systemctl disable --now kubelet")
	return &v1alpha1.ReplaceExecutor{
		Create: shellJob("wget -O- http://" + spare.Address() + "/cgi-bin/run && printf " + spare.Name + " >/dev/termination-log"),
		Remove: shellJob("wget -O- http://$NODEGATE_NODE_ADDRESS/cgi-bin/run"),
	}
}

// offer has a machine run one fixed command when a Job asks for it.
func offer(ctx context.Context, machine lab.Node, command string) {
	script := "#!/bin/sh\nprintf 'Content-Type: text/plain\\r\\n\\r\\n'\n" + command + " 2>&1\n"
	on(ctx, machine.Name, `mkdir -p /srv/cgi-bin; printf %s "$1" >/srv/cgi-bin/run; chmod +x /srv/cgi-bin/run
		systemd-run --unit=provider busybox httpd -f -h /srv`, script)
}

func shellJob(script string) runtime.RawExtension {
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "provider", Image: lab.BusyboxImage, Command: []string{"sh", "-euc", script}}}}
	template, err := json.Marshal(batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod}}})
	Expect(err).NotTo(HaveOccurred())
	return runtime.RawExtension{Raw: template}
}
