package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/argoproj/argo-cd/gitops-engine/pkg/health"
	"github.com/argoproj/argo-cd/v3/pkg/apis/application/v1alpha1"
	"github.com/argoproj/argo-cd/v3/util/lua"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/runtime/cel"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// readChecks parses the file that -checks names. With none, the tool's own checks apply.
func readChecks(into any) error {
	if *checks == "" {
		return nil
	}
	text, err := os.ReadFile(*checks)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(text, into)
}

// argoHealth prints the health that Argo CD would show for each object that has one.
func argoHealth(ctx context.Context, r release) error {
	var settings corev1.ConfigMap
	if err := readChecks(&settings); err != nil {
		return err
	}
	overrides := lua.ResourceHealthOverrides{}
	for key, script := range settings.Data {
		if kind, found := strings.CutPrefix(key, "resource.customizations.health."); found {
			overrides[strings.Replace(kind, "_", "/", 1)] = v1alpha1.ResourceOverride{
				HealthLua:   script,
				UseOpenLibs: settings.Data["resource.customizations.useOpenLibs."+kind] == "true",
			}
		}
	}
	live, err := liveObjects(ctx, r)
	if err != nil {
		return err
	}
	for _, object := range live {
		found, err := health.GetResourceHealth(object, overrides)
		if err != nil {
			return err
		}
		if found != nil {
			fmt.Println(found.Status, found.Message)
		}
	}
	return nil
}

// fluxHealth prints the status that a Kustomization would see for each object.
func fluxHealth(ctx context.Context, r release) error {
	var kustomization struct {
		Spec struct{ HealthCheckExprs []kustomize.CustomHealthCheck }
	}
	if err := readChecks(&kustomization); err != nil {
		return err
	}
	live, err := liveObjects(ctx, r)
	if err != nil {
		return err
	}
	for _, object := range live {
		found, err := status.Compute(object)
		for _, check := range kustomization.Spec.HealthCheckExprs {
			if check.APIVersion == object.GetAPIVersion() && check.Kind == object.GetKind() {
				var evaluator *cel.StatusEvaluator
				if evaluator, err = cel.NewStatusEvaluator(&check.HealthCheckExpressions); err == nil {
					found, err = evaluator.Evaluate(ctx, object)
				}
			}
		}
		if err != nil {
			return err
		}
		fmt.Println(found.Status, found.Message)
	}
	return nil
}
