//! restamp beside real controllers, under its shipped RBAC and admission policies: `make test-controllers`.
//!
//! Each project whose `_BIN` variable is set runs against the test control plane, in a network
//! namespace of the tests' own. A `_CRDS` variable lists files or folders, separated by colons.
//!
//! | project | variables |
//! | --- | --- |
//! | Argo Rollouts | `ARGO_ROLLOUTS_BIN`, `ARGO_ROLLOUTS_CRDS`, and its kubectl plugin in `ARGO_ROLLOUTS_PLUGIN` |
//! | Flagger | `FLAGGER_BIN`, `FLAGGER_CRDS` |
//! | OpenKruise, after 1.9.1 for the CloneSet at `v1beta1` | `KRUISE_BIN`, `KRUISE_CRDS` |
//! | Flux's kustomize-controller | `FLUX_BIN`, `FLUX_CRDS` |
//! | Argo CD, which needs `git` | `ARGO_CD_BIN`, `ARGO_CD_CRDS`, and `redis-server` in `REDIS_BIN` |

mod argo_cd;
mod argo_rollouts;
mod files;
mod flagger;
mod flux;
mod kruise;
mod rig;
