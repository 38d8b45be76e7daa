package preflight

import (
	"bytes"
	"encoding/json"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/words"
)

// kubeadmConfig is as much of a ClusterConfiguration as we read.
type kubeadmConfig struct {
	APIServer struct {
		ExtraArgs extraArgs `json:"extraArgs"`
	} `json:"apiServer"`
}

type extraArgs []host.Flag

// UnmarshalJSON reads the list of kubeadm's v1beta4, or the map of v1beta3.
func (e *extraArgs) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		var byName map[string]string
		err := json.Unmarshal(data, &byName)
		for name, value := range byName {
			*e = append(*e, host.NewFlag(name, value))
		}
		return err
	}
	var list []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	err := json.Unmarshal(data, &list)
	for _, arg := range list {
		*e = append(*e, host.NewFlag(arg.Name, arg.Value))
	}
	return err
}

// checkFlags finds hand edits of the API server's manifest, which kubeadm writes
// afresh from its configuration. They only warn, since --patches may put them back.
func (f *findings) checkFlags(facts host.Facts, clusterConfiguration string) {
	if !facts.ControlPlane {
		return
	}
	if clusterConfiguration == "" {
		f.block(checkKubeadm, "the ConfigMap kube-system/kubeadm-config has no ClusterConfiguration, which kubeadm needs; restore it with kubeadm init phase upload-config")
		return
	}
	var config kubeadmConfig
	if err := yaml.Unmarshal([]byte(clusterConfiguration), &config); err != nil {
		f.block(checkKubeadm, "cannot read the ClusterConfiguration in kube-system/kubeadm-config: %v", err)
		return
	}
	var lost []string
	for _, flag := range facts.APIServerFlags {
		if !slices.Contains(config.APIServer.ExtraArgs, flag) {
			lost = append(lost, flag.Name())
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		f.warn(checkFlags, "kubeadm would drop or change the API server's %s; add them to apiServer.extraArgs in kube-system/kubeadm-config, unless a kubeadm patch sets them",
			words.Some(slices.Compact(lost), 12))
	}
}
