// Command flux-argo applies and compares manifests with the libraries that Flux and Argo CD are
// built on, set up as their controllers set them up. The tests in the parent directory drive it.
//
//	flux-argo -kubeconfig FILE -namespace NAME [options] flux|argo apply|diff|health < manifests.yaml
//
// diff prints each object that has drifted, and nothing if none has.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const timeout = 2 * time.Minute

var (
	kubeconfig = flag.String("kubeconfig", "", "the cluster to use (required)")
	namespace  = flag.String("namespace", "", "the namespace of every object (required)")
	checks     = flag.String("checks", "", "a file of health checks, in place of the tool's own")
	syncMode   = flag.String("sync", "apply", "how Argo CD writes: apply, server-side or replace")
	diffMode   = flag.String("diff", "legacy",
		"how Argo CD compares: legacy, structured-merge, server-side or server-side-with-webhooks")
)

type objects = []*unstructured.Unstructured

// release is the manifests of one application, and where they go.
type release struct {
	cluster   *rest.Config
	namespace string
	objects   objects
}

var commands = map[[2]string]func(context.Context, release) error{
	{"flux", "apply"}:  fluxApply,
	{"flux", "diff"}:   fluxDiff,
	{"flux", "health"}: fluxHealth,
	{"argo", "health"}: argoHealth,
	{"argo", "apply"}:  argoSync,
	{"argo", "diff"}:   argoDiff,
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "flux-argo:", err)
		os.Exit(1)
	}
}

func run() error {
	command, known := commands[[2]string{flag.Arg(0), flag.Arg(1)}]
	if !known || flag.NArg() != 2 {
		return errors.New("expected flux or argo, then apply, diff or health")
	}
	if *kubeconfig == "" || *namespace == "" {
		return errors.New("-kubeconfig and -namespace are required")
	}
	cluster, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return fmt.Errorf("reading %s: %w", *kubeconfig, err)
	}
	// Client-side throttling would put a pause between the source and its workload.
	cluster.QPS = -1

	manifests, err := utils.ReadObjects(os.Stdin)
	if err != nil {
		return fmt.Errorf("reading the manifests: %w", err)
	}
	if len(manifests) == 0 {
		return errors.New("no manifests on standard input")
	}
	for _, object := range manifests {
		object.SetNamespace(*namespace)
	}

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return command(ctx, release{cluster, *namespace, manifests})
}
