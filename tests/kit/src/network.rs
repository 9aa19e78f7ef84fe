//! A network namespace for a program whose servers cannot be kept to loopback.

use std::{env, os::unix::process::CommandExt, process::Command};

use crate::tool;

/// Set for the copy of this process that runs inside the namespace.
const ISOLATED: &str = "RESTAMP_TEST_ISOLATED";

/// Starts this program again with only a loopback interface, and returns only in that copy.
/// It first installs `tools` and the control plane, while there is a network.
pub fn isolate(tools: &[&str]) {
    if env::var_os(ISOLATED).is_some() {
        return;
    }
    for name in ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"].iter().chain(tools)
    {
        tool(name);
    }
    let unshare = |flags: &[&str]| {
        let mut command = Command::new("unshare");
        let script = r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@""#;
        command.args(flags).args(["sh", "-c", script, "sh"]).env(ISOLATED, "1");
        command
    };
    let works = |flags| unshare(flags).arg("true").output().is_ok_and(|run| run.status.success());
    let ways: [&[&str]; 2] = [&["--net"], &["--map-root-user", "--net"]];
    let flags = ways.into_iter().find(|flags| works(flags)).expect(
        "a network namespace needs Linux with `unshare` and `ip`, and either root or unprivileged user namespaces",
    );
    let program = env::current_exe().expect("this program has a path");
    panic!(
        "cannot run unshare: {}",
        unshare(flags).arg(program).args(env::args_os().skip(1)).exec()
    );
}
