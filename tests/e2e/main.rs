//! restamp, installed from its chart, on a real kubelet: `make e2e`.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `RESTAMP_IMAGE` | the archive that `make image` wrote |
//! | `RESTAMP_E2E_KUBECONFIG` | use this cluster rather than a virtual machine |
//! | `RESTAMP_E2E_LOAD` | with it, the command that loads an image archive: `kind load image-archive` |
//!
//! On a cluster of yours, the release `restamp-e2e` and the namespaces `restamp-e2e` and
//! `restamp-e2e-system` are left for you to inspect and delete.

mod apps;
mod cluster;
mod first_pod;
mod node;
mod pinning;
mod scenes;
mod stage;
mod timing;
