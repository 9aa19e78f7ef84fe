package main

import (
	"context"
	"fmt"

	"github.com/argoproj/argo-cd/gitops-engine/pkg/diff"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/sync"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/utils/kube"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/utils/tracing"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const argoManager = "argocd-controller"

var argoKubectl = &kube.KubectlCmd{Log: logr.Discard(), Tracer: tracing.NopTracer{}}

// argoSyncOptions are an Application's syncOptions: none, ServerSideApply=true and Replace=true.
var argoSyncOptions = map[string]sync.SyncOpt{
	"apply":       sync.WithServerSideApply(false),
	"server-side": sync.WithServerSideApply(true),
	"replace":     sync.WithReplace(true),
}

// liveObjects reads the release's objects from the cluster, with nil for those that are absent.
func liveObjects(ctx context.Context, r release) (objects, error) {
	live := make(objects, len(r.objects))
	for i, object := range r.objects {
		found, err := argoKubectl.GetResource(ctx, r.cluster, object.GroupVersionKind(), object.GetName(), r.namespace)
		if err == nil {
			live[i] = found
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return live, nil
}

// argoSync runs one sync operation to its end.
func argoSync(ctx context.Context, r release) error {
	mode, known := argoSyncOptions[*syncMode]
	if !known {
		return fmt.Errorf("unknown -sync %q", *syncMode)
	}
	live, err := liveObjects(ctx, r)
	if err != nil {
		return err
	}
	operation, cleanup, err := sync.NewSyncContext("HEAD", sync.ReconciliationResult{Target: r.objects, Live: live},
		r.cluster, r.cluster, argoKubectl, r.namespace,
		mode, sync.WithServerSideApplyManager(argoManager), sync.WithLogr(logr.Discard()))
	if err != nil {
		return err
	}
	defer cleanup()

	// With one wave and no hooks, a single step is the whole operation.
	operation.Sync()
	phase, message, results := operation.GetState()
	if !phase.Successful() {
		return fmt.Errorf("sync %s: %s: %+v", phase, message, results)
	}
	return nil
}

// argoDiff prints the objects that Argo CD would show as OutOfSync.
func argoDiff(ctx context.Context, r release) error {
	options := []diff.Option{diff.WithManager(argoManager), diff.WithLogr(logr.Discard())}
	if *diffMode != "legacy" {
		_, parser, err := argoKubectl.LoadOpenAPISchema(r.cluster)
		if err != nil {
			return err
		}
		options = append(options, diff.WithGVKParser(parser))
	}
	switch *diffMode {
	case "legacy":
	case "structured-merge":
		options = append(options, diff.WithStructuredMergeDiff(true))
	case "server-side", "server-side-with-webhooks":
		applier, cleanup, err := argoKubectl.ManageServerSideDiffDryRuns(r.cluster)
		if err != nil {
			return err
		}
		defer cleanup()
		options = append(options,
			diff.WithServerSideDiff(true),
			diff.WithServerSideDryRunner(diff.NewK8sServerSideDryRunner(applier)),
			diff.WithIgnoreMutationWebhook(*diffMode == "server-side"))
	default:
		return fmt.Errorf("unknown -diff %q", *diffMode)
	}

	live, err := liveObjects(ctx, r)
	if err != nil {
		return err
	}
	results, err := diff.DiffArray(r.objects, live, options...)
	if err != nil {
		return err
	}
	for i, result := range results.Diffs {
		if result.Modified {
			fmt.Printf("%s/%s OutOfSync\nlive:   %s\nwanted: %s\n",
				r.objects[i].GetKind(), r.objects[i].GetName(), result.NormalizedLive, result.PredictedLive)
		}
	}
	return nil
}
