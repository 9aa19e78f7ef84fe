//! The cluster, left up to be used from another terminal.

use std::path::Path;

use restamp_testkit::{Restamp, block_on, tool};

use crate::example::Example;

/// What a newcomer types to break the example, and to watch that being contained.
pub const STEPS: [&str; 3] = [
    r#"kubectl patch configmap checkout -p '{"data":{"pool":"0"}}'"#,
    "restamp wait deploy/checkout",
    "kubectl get deployment,replicasets",
];

pub fn keep_open(restamp: &Restamp) {
    let example = Example::start(restamp, 1);
    example.enter();
    println!(
        r#"
The cluster stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={path}:"$PATH"

Break the config of manifests/example. One extra pod gets it, and `wait` fails in under two minutes:

  {steps}

Then mend it with another value for pool, and wait again. restamp's log is {log}
"#,
        steps = STEPS.join("\n  "),
        kubeconfig = quoted(restamp.plane().kubeconfig()),
        path = path(restamp),
        log = quoted(restamp.log_file()),
    );
    block_on(tokio::signal::ctrl_c()).expect("a signal handler");
    println!("\nRemoving the cluster.");
}

/// The directories of kubectl and restamp, for a shell's `PATH`.
pub fn path(restamp: &Restamp) -> String {
    let directory_of = |program: &Path| {
        let program = std::path::absolute(program).expect("a working directory");
        quoted(program.parent().expect("a file is in a directory"))
    };
    format!("{}:{}", directory_of(&tool("kubectl")), directory_of(restamp.binary()))
}

/// For a POSIX shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
