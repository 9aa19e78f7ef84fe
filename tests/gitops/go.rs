//! The program in flux-argo/, built on first use.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use restamp_testkit::{Namespace, repository, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("flux-argo");
    let mut go = Command::new("go");
    // Most of Kubernetes gets compiled, for a program that runs a few seconds: skip optimisation.
    go.args(["build", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-o"]).arg(&program);
    run(go.current_dir(repository().join("tests/gitops/flux-argo")), "").ok();
    program
});

/// What it printed, if anything.
pub fn flux_argo(ns: &Namespace, arguments: &[&str], manifests: &str) -> Option<String> {
    let mut command = ns.plane().command(&*PROGRAM);
    command.arg("-kubeconfig").arg(ns.plane().kubeconfig()).args(["-namespace", ns.name()]);
    Some(run(command.args(arguments), manifests).ok()).filter(|printed| !printed.is_empty())
}
