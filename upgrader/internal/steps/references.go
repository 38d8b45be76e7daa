package steps

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// checkReferences tries what the spec names against the API server, changing nothing.
func checkReferences(ctx context.Context, s *scope) error {
	spec := s.spec
	for _, template := range runstate.Templates(spec) {
		if err := blockIfRefused(s, "spec", template.Field, tryTemplate(ctx, s, template.Raw)); err != nil {
			return err
		}
	}
	for i, workload := range spec.ScaleDownDuring {
		_, err := readScalable(ctx, s, workload)
		if err := blockIfRefused(s, "spec", fmt.Sprintf("scaleDownDuring[%d]", i), err); err != nil {
			return err
		}
	}
	changesControlPlane := slices.ContainsFunc(s.view.Nodes, func(node *corev1.Node) bool {
		return gates.IsControlPlane(node) && s.view.Behind(node, string(spec.Version))
	})
	switch {
	case !changesControlPlane:
	case spec.Snapshot.Skip:
		s.find(preflight.Warning("snapshot", "", "etcd will not be saved, because snapshot.skip is set"))
	case spec.Snapshot.CronJob != nil:
		_, err := readCronJob(ctx, s, *spec.Snapshot.CronJob)
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf("add its namespace to the chart's upgrader.snapshotNamespaces: %w", err)
		}
		return blockIfRefused(s, "snapshot", "snapshot.cronJob", err)
	case !spec.Executor.BuiltIn():
		s.find(preflight.Blocker("snapshot", "", noSnapshot))
	}
	return nil
}

// blockIfRefused makes a blocker of the API server's answer, and returns an error that is no answer.
func blockIfRefused(s *scope, check, field string, err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		s.find(preflight.Blocker(check, "", "%s: %v", field, err))
		return nil
	}
	return err
}

func tryTemplate(ctx context.Context, s *scope, raw runtime.RawExtension) error {
	template, err := jobs.ParseTemplate(raw)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return s.env.Client.Create(ctx, jobs.Build(template, s.view.Namespace, workOf(s, jobs.Probe)), client.DryRunAll)
}
