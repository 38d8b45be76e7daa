package slots

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/configmap"
)

// slowAPI holds one ConfigMap and takes a while over each call.
type slowAPI struct {
	corev1client.ConfigMapInterface
	stored atomic.Pointer[corev1.ConfigMap]
	calls  atomic.Int32
}

type slowClient struct {
	kubernetes.Interface
	api *slowAPI
}

type slowCore struct {
	corev1client.CoreV1Interface
	api *slowAPI
}

func (c slowClient) CoreV1() corev1client.CoreV1Interface            { return slowCore{api: c.api} }
func (c slowCore) ConfigMaps(string) corev1client.ConfigMapInterface { return c.api }

func newSlowAPI(document string) *slowAPI {
	api := &slowAPI{}
	api.stored.Store(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: ledgerName, ResourceVersion: "100"}, Data: map[string]string{ledgerKey: document},
	})
	return api
}

func (a *slowAPI) call() *corev1.ConfigMap {
	a.calls.Add(1)
	time.Sleep(100 * time.Millisecond)
	return a.stored.Load()
}

func (a *slowAPI) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	return a.call(), nil
}

func (a *slowAPI) Update(_ context.Context, next *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	current, based := a.call(), next.ResourceVersion
	version, _ := strconv.Atoi(based)
	next.ResourceVersion = strconv.Itoa(version + 1)
	if based != current.ResourceVersion || !a.stored.CompareAndSwap(current, next) {
		return nil, apierrors.NewConflict(corev1.Resource("configmaps"), ledgerName, errors.New("modified"))
	}
	return next, nil
}

// replica has seen the ConfigMap once; its watch then never delivers.
func (a *slowAPI) replica() *ledgerStore {
	store := newLedgerStore(configmap.Ref{Client: slowClient{api: a}, Name: ledgerName}, func() {})
	store.watched(a.stored.Load())
	return store
}

func refuse(node string) func(ledger) {
	return func(l ledger) { l.Refusals.add("alice", readyNode(node), time.Time{}) }
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestABurstOnTwoReplicasLosesNothingAndCostsFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newSlowAPI("{}")
		replicas := []*ledgerStore{api.replica(), api.replica()}
		var burst sync.WaitGroup
		for i := range 200 {
			burst.Go(func() { mustSucceed(t, replicas[i%2].update(t.Context(), refuse(strconv.Itoa(i)))) })
		}
		burst.Wait()
		if stored := len(api.replica().cached().Refusals); stored != 200 || api.calls.Load() > 16 {
			t.Errorf("stored %d of 200 changes in %d calls", stored, api.calls.Load())
		}
	})
}

func TestRefreshSeesWhatAnotherReplicaJustWrote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newSlowAPI("{}")
		first, second, before := api.replica(), api.replica(), api.stored.Load()
		mustSucceed(t, first.update(t.Context(), refuse("n1")))
		if api.calls.Load() != 1 {
			t.Errorf("an uncontended change took %d calls", api.calls.Load())
		}
		mustSucceed(t, second.update(t.Context(), nil))
		second.watched(before)
		if len(second.cached().Refusals) != 1 {
			t.Error("the refusal is not known, or a late watch event undid it")
		}
	})
}

func TestLedgerRecovers(t *testing.T) {
	for name, damage := range map[string]func(*corev1.ConfigMap){
		"from a damaged document": func(c *corev1.ConfigMap) { c.ResourceVersion, c.Data[ledgerKey] = "200", `{"slots": [` },
		"from a restore of etcd":  func(c *corev1.ConfigMap) { c.ResourceVersion = "7" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := newSlowAPI("{}")
				store, damaged := api.replica(), api.stored.Load().DeepCopy()
				damage(damaged)
				api.stored.Store(damaged)
				mustSucceed(t, store.update(t.Context(), refuse("n1")))
				if len(store.cached().Refusals) != 1 || len(api.replica().cached().Refusals) != 1 {
					t.Errorf("cached %v, stored %v", store.cached(), api.stored.Load().Data)
				}
			})
		})
	}
}

func TestASlotAndARefusalForEachOf5000NodesFitOneConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newSlowAPI("{}")
		mustSucceed(t, api.replica().update(t.Context(), func(l ledger) {
			for i := range 5000 {
				node, uid, at := fmt.Sprintf("ip-10-0-%d.eu-west-1.compute.internal", i), uuid.NewUUID(), now().Add(time.Duration(i)*1234567)
				l.Slots[node] = slot{NodeUID: uid, Since: at, Claims: []claim{{holderKey: Job(uuid.NewUUID()).key, At: at, Claim: gates.Claim{
					Actor:     gates.Actor{User: "alice", Delegates: []string{"system:serviceaccount:system-upgrade:system-upgrade"}},
					Operation: gates.OperationJob, Since: at, Rule: "everyone", Cleared: true, Passed: []string{"alerts", "nodes", "one-at-a-time", "settled"},
				}}}}
				l.Refusals.add("system:serviceaccount:kube-system:kured", &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node, UID: uid, ResourceVersion: strconv.Itoa(i * 7919)}}, at)
			}
		}))
		if size, read := api.stored.Load().Size(), api.replica().cached(); size >= 1<<20 || len(read.Slots) != 5000 {
			t.Errorf("%d bytes hold %d slots", size, len(read.Slots))
		}
	})
}
