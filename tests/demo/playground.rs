//! The cluster, left up to be used from another terminal.

use std::path::Path;

use restamp_testkit::{Restamp, block_on, tool};

use crate::shop::Shop;

pub fn keep_open(restamp: &Restamp, shop: &Shop) {
    let namespace = &shop.namespace;
    namespace
        .kubectl(&["config", "set-context", "--current", "--namespace", namespace.name()])
        .ok();
    let directory_of = |program: &Path| {
        let program = std::path::absolute(program).expect("a working directory");
        quoted(program.parent().expect("a file is in a directory"))
    };
    println!(
        r#"
The cluster stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={kubectl}:{binary}:"$PATH"

  kubectl patch configmap settings -p '{{"data":{{"theme":"dark"}}}}'
  kubectl get replicasets,pods
  kubectl events --for deployment/web
  tail -f {log}
"#,
        kubeconfig = quoted(restamp.plane().kubeconfig()),
        kubectl = directory_of(&tool("kubectl")),
        binary = directory_of(restamp.binary()),
        log = quoted(restamp.log_file()),
    );
    block_on(tokio::signal::ctrl_c()).expect("a signal handler");
    println!("\nRemoving the cluster.");
}

/// For a POSIX shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
