//! Reading the files of one container and acting on it: with its own shell if it has one, else by a helper.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::{
    ACTION_TIMEOUT, Context,
    exec::{self, Exit},
    http, pods,
};
use crate::{
    cluster::api::Patch,
    model::workload::{
        pod::Pod,
        reload_action::{ReloadAction, Signal},
    },
    rules::reload::{
        files::{END, Sums, Volume, parse_listing},
        helper::{self, Helper},
        signal::is_discarded,
    },
};

const TOOL_TIMEOUT: Duration = Duration::from_secs(15);
/// What a command exits with when its container ends under it.
const KILLED: i32 = 137;
/// Printed first by every script. Runtimes differ in how they say that there is no shell.
const HELLO: &str = "restamp\n";

/// Paths come as arguments, so no user's text is ever read as shell.
const LIST_FILES: &str = r#"command -v sha256sum >/dev/null || exit 127
echo restamp
cd "$1" || exit 1
end=$2; shift 2; given=$#
for file in ./* ./.[!.]* "$@"; do [ -f "$file" ] && set -- "$@" "$file"; done
shift "$given"
[ "$#" = 0 ] || sha256sum "$@" || exit 1
echo "$end""#;
/// Prints the state of the process first, which shows whether the signal will reach it.
const SEND_SIGNAL: &str = r#"echo restamp
while read -r line; do echo "$line"; done <"/proc/$2/status"
read -r wchan <"/proc/$2/wchan"; echo "Wchan: $wchan"
kill -s "$1" "$2""#;

/// One container of a pod, with its reload action.
pub struct Container<'a> {
    pub context: &'a Context,
    pub pod: &'a Pod,
    pub name: &'a str,
    pub action: &'a ReloadAction,
}

impl Container<'_> {
    /// The digest of each file in a volume. Only paths go in, and only digests come out.
    pub async fn list(&self, volume: &Volume<'_>) -> Result<Sums, String> {
        let nested: Vec<String> = volume.nested_paths().iter().map(|p| format!("./{p}")).collect();
        // The kubelet swaps this link last, once every file behind it is written.
        let data = |mount: &str| format!("{mount}/..data");
        let own = [vec![data(volume.mount_path), END.into()], nested.clone()].concat();
        let helped = [vec!["list".into(), data(&helper::mount_path(volume.name))], nested].concat();
        let exit = self.use_tool(LIST_FILES, own, helped).await?;
        parse_listing(&exit.stdout).ok_or_else(|| "its files could not be read".into())
    }

    pub async fn act(&self) -> Result<(), String> {
        let action = async {
            match self.action {
                ReloadAction::Signal(signal) => self.signal(*signal).await,
                ReloadAction::Exec(command) => {
                    let exit = self.context.exec.run(self.pod, self.name, command).await;
                    succeeded(&exit.map_err(|error| error.to_string())?)
                }
                ReloadAction::Http(endpoint) => {
                    let address =
                        self.pod.0["status"]["podIP"].as_str().and_then(|ip| ip.parse().ok());
                    http::call(address.ok_or("the pod has no address")?, endpoint).await
                }
            }
        };
        timeout(ACTION_TIMEOUT, action).await.map_err(|_| exec::Error::Timeout.to_string())?
    }

    async fn signal(&self, signal: Signal) -> Result<(), String> {
        let name = signal.name().to_owned();
        let exit = self
            .use_tool(SEND_SIGNAL, vec![name.clone(), "1".into()], vec!["signal".into(), name])
            .await?;
        match exit.stdout.trim().strip_prefix("user ").and_then(|user| user.parse().ok()) {
            Some(0) => {
                Err("its process runs as root, which the restricted helper may not signal".into())
            }
            // The image chose the user, so the pod's spec could not tell.
            Some(user) => Err(self.add_helper(Some(user)).await),
            None if exit.code == KILLED && self.action.restarts() => Ok(()),
            None if exit.code == 0 && is_discarded(signal, &exit.stdout, true) => Err(format!(
                "process 1 has no handler for {}, so it was discarded; start the program with exec, or use another action",
                signal.name()
            )),
            None => succeeded(&exit),
        }
    }

    /// Runs `script` with `arguments` in the container, or else `restamp in-pod` with `helped`.
    async fn use_tool(
        &self,
        script: &str,
        arguments: Vec<String>,
        helped: Vec<String>,
    ) -> Result<Exit, String> {
        if let Some(helper) = self.helper().existing() {
            if !self.pod.is_running(helper) {
                return Err(format!("helper container {helper} has not started"));
            }
            let exit = self.run(helper, &[helper::PROGRAM, "in-pod"], helped).await;
            return exit.map_err(|error| error.to_string());
        }
        match self.run(self.name, &["sh", "-c", script, "sh"], arguments).await {
            Ok(Exit { code, stdout }) => match stdout.strip_prefix(HELLO) {
                Some(rest) => Ok(Exit { code, stdout: rest.into() }),
                None if code == KILLED => Ok(Exit { code, stdout }),
                None => Err(self.add_helper(None).await),
            },
            Err(exec::Error::NoProgram) => Err(self.add_helper(None).await),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn run(
        &self,
        container: &str,
        start: &[&str],
        rest: Vec<String>,
    ) -> Result<Exit, exec::Error> {
        let command: Vec<String> = start.iter().map(ToString::to_string).chain(rest).collect();
        let running = self.context.exec.run(self.pod, container, &command);
        timeout(TOOL_TIMEOUT, running).await.map_err(|_| exec::Error::Timeout)?
    }

    pub fn helper(&self) -> Helper<'_> {
        let signals = matches!(self.action, ReloadAction::Signal(_));
        Helper { pod: self.pod, container: self.name, signals }
    }

    /// Returns what there is to wait for, or why there is nothing.
    async fn add_helper(&self, user: Option<u64>) -> String {
        let Some(image) = &self.context.options.helper_image else {
            return "its image lacks sh or sha256sum, and --helper-image is not set".into();
        };
        let mut containers =
            self.pod.spec()["ephemeralContainers"].as_array().cloned().unwrap_or_default();
        match self.helper().spec(image, user) {
            Ok(spec) => containers.push(spec),
            Err(why) => return why,
        }
        // The version keeps two steps, or two containers of one pod, from each adding one.
        let patch = json!({
            "metadata": {"resourceVersion": self.pod.0["metadata"]["resourceVersion"]},
            "spec": {"ephemeralContainers": containers},
        });
        let path = format!("{}/ephemeralcontainers", pods::path(self.pod));
        match self.context.api.patch(&path, Patch::Merge, &patch).await {
            Ok(_) => "its helper container has not started".into(),
            Err(error) => format!("no helper container could be added: {error}"),
        }
    }
}

fn succeeded(exit: &Exit) -> Result<(), String> {
    match exit.code {
        0 => Ok(()),
        code => Err(format!("it exited with status {code}")),
    }
}
