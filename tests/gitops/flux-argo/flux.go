package main

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var fluxOwner = ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}

// fluxCleanup makes Flux take over what was set by hand. "kubectl" matches as a prefix.
var fluxCleanup = ssa.ApplyCleanupOptions{
	Annotations: []string{corev1.LastAppliedConfigAnnotation},
	FieldManagers: []ssa.FieldManager{
		{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
		{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
		{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
		{Name: fluxOwner.Field, OperationType: metav1.ManagedFieldsOperationUpdate},
	},
}

// fluxManager labels and normalizes the release's objects, and returns what applies them.
func fluxManager(r release) (*ssa.ResourceManager, error) {
	kube, err := client.New(r.cluster, client.Options{})
	if err != nil {
		return nil, err
	}
	manager := ssa.NewResourceManager(kube, nil, fluxOwner)
	manager.SetOwnerLabels(r.objects, "app", r.namespace)
	return manager, normalize.UnstructuredList(r.objects)
}

// fluxApply is one reconciliation of a Kustomization. It prints what it did to each object.
func fluxApply(ctx context.Context, r release) error {
	manager, err := fluxManager(r)
	if err != nil {
		return err
	}
	options := ssa.DefaultApplyOptions()
	options.Cleanup = fluxCleanup
	changes, err := manager.ApplyAllStaged(ctx, r.objects, options)
	if err != nil {
		return err
	}
	fmt.Println(changes)
	return nil
}

func fluxDiff(ctx context.Context, r release) error {
	manager, err := fluxManager(r)
	if err != nil {
		return err
	}
	for _, object := range r.objects {
		change, live, merged, err := manager.Diff(ctx, object, ssa.DefaultDiffOptions())
		if err != nil {
			return err
		}
		if change.Action != ssa.UnchangedAction {
			fmt.Println(change)
		}
		if change.Action == ssa.ConfiguredAction {
			fmt.Printf("live:\n%swanted:\n%s", utils.ObjectToYAML(live), utils.ObjectToYAML(merged))
		}
	}
	return nil
}
