package rehearsal

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/words"
)

// fields are the values of a YAML document by their path. A container's flags go by their own names.
type fields map[string]string

func fieldsOf(document string) fields {
	var tree any
	found := fields{}
	if yaml.Unmarshal([]byte(document), &tree) == nil {
		found.add("", tree)
	}
	return found
}

func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, inner := range value {
			f.add(strings.TrimPrefix(path+"."+key, "."), inner)
		}
	case []any:
		f.addList(path, value)
	default:
		f[path] = fmt.Sprint(value)
	}
}

// addList goes by the items' names, if they have any, so that their order is no edit.
func (f fields) addList(path string, items []any) {
	var plain []string
	for _, item := range items {
		if object, _ := item.(map[string]any); object["name"] != nil {
			f.add(fmt.Sprintf("%s[%v]", path, object["name"]), object)
		} else {
			plain = append(plain, fmt.Sprint(item))
		}
	}
	if strings.HasSuffix(path, "].command") || strings.HasSuffix(path, "].args") {
		for name, values := range host.ParseFlags(plain) {
			f["--"+name] = strings.Join(values, ",")
		}
	} else if plain != nil {
		f[path] = strings.Join(plain, ",")
	}
}

var (
	// notEdits differ by nature: images by version, and etcd's first peers by how the member joined.
	notEdits = regexp.MustCompile(`\]\.image$|^--initial-cluster(-state)?$`)
	// ownContainer is left out of a field's name, as the file's name tells it.
	ownContainer = regexp.MustCompile(`^spec\.(containers\[(etcd|kube-[a-z-]+)\]\.)?`)
	withinItem   = regexp.MustCompile(`\].*`)
)

// edits names the fields in which a file differs from what the target would write, and from what the installed kubeadm would.
// A field that agrees with the latter changes with the version. One that the file lacks counts only if removals do.
func edits(actual, installed, target fields, removals bool) []string {
	names := sets.New[string]()
	for path := range sets.KeySet(actual).Union(sets.KeySet(target)) {
		value := actual[path]
		if value != target[path] && value != installed[path] && (value != "" || removals) && !notEdits.MatchString(path) {
			names.Insert(withinItem.ReplaceAllString(ownContainer.ReplaceAllString(path, ""), "]"))
		}
	}
	return sets.List(names)
}

// findEdits finds what was changed by hand in the files that kubeadm writes afresh. It names fields, and never their values.
func (r *Rehearsal) findEdits(ctx context.Context, s stage) {
	output, err := r.kubeadm(ctx, "kubeadm", "upgrade", "node", "--dry-run", "--ignore-preflight-errors=all")
	installed, target := parseDryRun(output), maps.Clone(r.written)
	if etcd := staticpod.Path(staticpod.Etcd); err == nil && r.upgradesEtcd() {
		installed[etcd], target[etcd], err = r.etcdManifests(ctx, s)
	}
	if err != nil {
		r.warn(checkEdits, "left out, as kubeadm cannot say what it would write: %v", err)
		return
	}
	for _, file := range slices.Sorted(maps.Keys(target)) {
		isManifest := path.Dir(file) == staticpod.Directory
		actual, err := os.ReadFile(r.machine.Path(file))
		if err != nil || !isManifest && file != kubeletFile {
			continue
		}
		configMap := "kubelet-config"
		if isManifest {
			configMap = "kubeadm-config"
		}
		if lost := edits(fieldsOf(string(actual)), fieldsOf(installed[file]), fieldsOf(target[file]), isManifest); len(lost) > 0 {
			r.warn(checkEdits, "kubeadm would undo or change %s in %s; to keep that, put it in the ConfigMap kube-system/%s, or in kubeadm's --patches", words.Some(lost, 12), file, configMap)
		}
	}
}
