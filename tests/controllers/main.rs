//! restamp beside real controllers, under its shipped RBAC and admission policies: `make test-controllers`.
//!
//! Variables name each controller's binary and its CRDs; docs/testing.md lists them.

mod argo_cd;
mod argo_rollouts;
mod files;
mod flagger;
mod flux;
mod kruise;
mod rig;
