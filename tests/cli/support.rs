//! Running the binary, with a cluster or with none.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use regex_lite::Regex;
use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, Output, PATIENCE, PodState, Restamp, RestampBuilder,
    Scratch, Value, Workload, json, run, wait_for_eq, wait_within,
};

pub const RESTAMP: &str = env!("CARGO_BIN_EXE_restamp");
/// The value of every Secret here, and its base64. [`execute`] fails on any output that holds either.
pub const PASSWORD: &str = "hunter2-hunter2";
pub const PASSWORD_BASE64: &str = "aHVudGVyMi1odW50ZXIy";

/// A value that crashes every pod that is given it, under [`crashing_on_bad`].
pub const BAD: &str = "bad";

pub fn crashing_on_bad(namespaces: &[&Namespace]) -> FakeKubelet {
    FakeKubelet::serving(namespaces, |_, values| {
        if values.contains(BAD) { PodState::CrashLoop } else { PodState::Ready }
    })
}

/// Namespaces of the restamp that most tests share. `name` shows in snapshots, so it is fixed.
pub fn namespace(name: &str) -> Namespace {
    Restamp::shared(RESTAMP).plane().namespace_named(name, Some("true"))
}

/// A namespace that no restamp serves yet, and the options of one that serves it alone.
pub fn private_namespace(name: &str) -> (Namespace, RestampBuilder) {
    namespace_on(ControlPlane::shared(), name)
}

/// [`private_namespace`] on any plane.
pub fn namespace_on(plane: &ControlPlane, name: &str) -> (Namespace, RestampBuilder) {
    let ns = plane.namespace_named(name, Some("true"));
    let options = Restamp::builder(RESTAMP, plane).only(&[&ns]).name(name);
    (ns, options)
}

pub fn execute(command: &mut Command, line: &str, input: &str) -> Output {
    let output = run(command.args(line.split_whitespace()), input);
    for text in [&output.stdout, &output.stderr] {
        assert!(!(text.contains("hunter2") || text.contains(&PASSWORD_BASE64[..8])), "{text}");
    }
    output
}

/// The command line of one user of one cluster.
pub struct Cli {
    plane: ControlPlane,
    kubeconfig: PathBuf,
    installation: Option<String>,
}

impl Cli {
    pub fn admin(plane: &ControlPlane) -> Self {
        Self { plane: plane.clone(), kubeconfig: plane.kubeconfig().to_owned(), installation: None }
    }

    /// A user with the role `view` in one namespace, or with `None` in all.
    pub fn viewer(plane: &ControlPlane, user: &str, namespace: Option<&str>) -> Self {
        Self::with_role(plane, "view", user, namespace)
    }

    /// A user with the role `edit` in one namespace.
    pub fn editor(ns: &Namespace, user: &str) -> Self {
        Self::with_role(ns.plane(), "edit", user, Some(ns.name()))
    }

    fn with_role(plane: &ControlPlane, role: &str, user: &str, namespace: Option<&str>) -> Self {
        plane.ensure(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" },
            "metadata": {"name": user, "namespace": namespace},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}],
        }));
        let pods = json!({"namespace": namespace, "resource": "pods", "verb": "list"});
        let review = json!({"spec": {"user": user, "resourceAttributes": pods}});
        wait_for_eq("the binding to take effect", true, || {
            let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            plane.api().post(reviews, &review).ok()["status"]["allowed"].take()
        });
        Self { kubeconfig: plane.kubeconfig_for_user(user), ..Self::admin(plane) }
    }

    /// With an environment that names one of the kit's installations, which a team cannot look up.
    pub fn of(self, installation: &str) -> Self {
        Self { installation: Some(installation.into()), ..self }
    }

    pub fn command(&self) -> Command {
        let mut command = self.plane.command(RESTAMP);
        command.env("KUBECONFIG", &self.kubeconfig);
        if let Some(name) = &self.installation {
            command.env("RESTAMP_NAME", name).env("RESTAMP_NAMESPACE", format!("{name}-system"));
        }
        command
    }

    /// What `status` says of one workload.
    pub fn row(&self, ns: &Namespace, workload: &str) -> Value {
        self.json(&format!("status -n {} {workload}", ns.name()))["workloads"][0].take()
    }

    /// Returns why it has that state.
    #[track_caller]
    pub fn wait_for_state(
        &self,
        ns: &Namespace,
        workload: &str,
        state: &str,
        reason: &str,
    ) -> String {
        wait_within(PATIENCE, &format!("{workload} to be {state} ({reason})"), || {
            let row = self.row(ns, workload);
            if row["state"] != state || row["reason"].as_str().unwrap_or_default() != reason {
                return Err(row.to_string());
            }
            Ok(row["why"].as_str().unwrap_or_default().to_owned())
        })
    }

    pub fn run(&self, line: &str) -> Output {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, input: &str) -> Output {
        execute(&mut self.command(), line, input)
    }

    pub fn json(&self, line: &str) -> Value {
        document(&self.run(&format!("{line} -o json")))
    }
}

/// A directory of files, and no cluster.
#[derive(Default)]
pub struct Desk(Scratch);

impl Desk {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path().join(name).parent().unwrap()).unwrap();
        self.0.write(name, contents);
        self
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("HOME", self.path()).current_dir(self.path());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        execute(&mut self.command(RESTAMP), line, "")
    }
}

#[track_caller]
pub fn document(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", transcript(output)))
}

/// The one line that a failed command prints.
#[track_caller]
pub fn error(output: Output) -> String {
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), ""), "{}", output.stderr);
    let last = output.stderr.lines().last().unwrap_or_default();
    last.strip_prefix("error: ").unwrap_or_else(|| panic!("{}", output.stderr)).to_owned()
}

pub fn transcript(Output { status, stdout, stderr, .. }: &Output) -> String {
    format!("{stdout}{stderr}[exit {}]", status.code().unwrap_or(-1))
}

/// `NAME EFFECT` for each workload of a plan.
pub fn effects(plan: &Value) -> Vec<String> {
    let effect = |found: &Value| {
        format!("{} {}", found["name"].as_str().unwrap(), found["effect"].as_str().unwrap())
    };
    plan["workloads"].as_array().unwrap().iter().map(effect).collect()
}

#[track_caller]
pub fn wait_for_reason(workload: &Workload, reason: &str) {
    workload.wait_for_status(reason, |status| status["waiting"]["reason"] == reason);
}

/// Ages vary, and the widths of columns with them, so where there are any both are evened out.
pub fn timeless(text: &str) -> String {
    let (age, gap) =
        (Regex::new(r"[0-9]+[smhd] ago|in [0-9]+d").unwrap(), Regex::new(" {3,}").unwrap());
    if age.is_match(text) {
        gap.replace_all(&age.replace_all(text, "[time]"), "   ").into()
    } else {
        text.into()
    }
}

macro_rules! assert_transcript {
    ($name:literal, $output:expr) => {
        insta::with_settings!({omit_expression => true}, {
            insta::assert_snapshot!($name, timeless(&transcript(&$output)));
        })
    };
}
pub(crate) use assert_transcript;

/// Three workloads, which read different keys of a ConfigMap and a Secret.
pub const SHOP: &str = include_str!("fixtures/shop.yaml");

/// [`SHOP`], with each text replaced by the one beside it.
#[track_caller]
pub fn shop_with(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(SHOP.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}
