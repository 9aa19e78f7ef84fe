//! Kinds beyond Kubernetes' own, and secrets mounted by the Secrets Store CSI driver.
//!
//! No controller runs for any of them: the tests write what one would. The CRDs in crds/ are
//! outlines. `RESTAMP_TEST_CRDS` names a directory whose files of the same names replace them.

mod built_in;
mod cluster;
mod csi;
mod late;
mod progress;
mod quirks;
mod releases;
mod samples;
mod user_kinds;
