//! Kinds beyond Kubernetes' own, and secrets mounted by the Secrets Store CSI driver.
//!
//! No controller runs for any of them: the tests write what one would. The CRDs in crds/ are
//! outlines. `RESTAMP_TEST_CRDS` names a directory whose files of the same names replace them.
//! They last passed with these:
//!
//! | repository | path | commit |
//! | --- | --- | --- |
//! | argoproj/argo-rollouts | `manifests/crds/rollout-crd.yaml` | 9f8d111d |
//! | openkruise/kruise | `config/crd/bases/apps.kruise.io_clonesets.yaml` | 07169cfa |
//! | knative/serving | `config/core/300-resources/service.yaml` | 98e5ef90 |
//! | kubernetes-sigs/secrets-store-csi-driver | `deploy/*podstatuses.yaml` | 0aad886f |

mod built_in;
mod cluster;
mod csi;
mod flagger;
mod late;
mod pods;
mod progress;
mod quirks;
mod releases;
mod samples;
mod user_kinds;
