package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfig holds kubectl's flags for choosing a cluster and a user.
type kubeconfig struct {
	path       string
	overrides  clientcmd.ConfigOverrides
	userExtras []string
	// loader is kept so that the file is read once: it may be a pipe.
	loader clientcmd.ClientConfig
}

func (k *kubeconfig) addFlags(flags *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	// API servers no longer accept basic authentication.
	names.AuthOverrideFlags.Username.LongName, names.AuthOverrideFlags.Password.LongName = "", ""
	clientcmd.BindOverrideFlags(&k.overrides, flags, names)
	flags.StringVar(&k.path, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file to use")
	flags.StringArrayVar(&k.userExtras, "as-user-extra", nil, "An extra field of the user to impersonate, as KEY=VALUE; may be repeated")
	flags.String("cache-dir", "", "Accepted for kubectl's sake, and ignored")
}

// namespace is empty unless the flag names one.
func (k *kubeconfig) namespace() string { return k.overrides.Context.Namespace }

// load is for after the flags have been parsed.
func (k *kubeconfig) load() clientcmd.ClientConfig {
	if k.loader != nil {
		return k.loader
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.path
	// With these defaults, as in kubectl, a pod's service account is used only if no flag changes the
	// connection. Without them it would also be used with flags that it ignores.
	rules.DefaultClientConfig, k.overrides.ClusterDefaults = &clientcmd.DefaultClientConfig, clientcmd.ClusterDefaults
	extras := map[string][]string{}
	for _, extra := range k.userExtras {
		if key, value, ok := strings.Cut(extra, "="); ok {
			extras[key] = append(extras[key], value)
		}
	}
	if len(extras) > 0 {
		k.overrides.AuthInfo.ImpersonateUserExtra = extras
	}
	k.loader = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.overrides)
	return k.loader
}

func (k *kubeconfig) restConfig() (*rest.Config, error) {
	config, err := k.load().ClientConfig()
	// With no configuration at all, the loader falls back to this address.
	unconfigured := err == nil && config.Host == clientcmd.ClusterDefaults.Server && k.overrides.ClusterInfo.Server == ""
	if unconfigured || clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, nil
}

// contextName is "none" without a kubeconfig.
func (k *kubeconfig) contextName() string {
	file, _ := k.load().RawConfig() // restConfig has reported any error.
	return cmp.Or(k.overrides.CurrentContext, file.CurrentContext, "none")
}
