//! Running a command in a container. What it prints is bounded, and is never logged or reported.

use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::{api::AttachParams, client::UpgradeConnectionError};
use tokio::io::AsyncReadExt;

use crate::{cluster::api::Api, model::workload::pod::Pod};

/// Enough to list several thousand files.
const MAX_OUTPUT: u64 = 1 << 20;

pub struct Exit {
    pub code: i32,
    pub stdout: String,
}

/// No variant quotes the runtime's message, which can repeat the command and its arguments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the container has no such program")]
    NoProgram,
    #[error("the API server refused to exec (HTTP {0})")]
    Refused(u16),
    #[error("the container could not be reached")]
    Unreachable,
    #[error("it did not finish in time")]
    Timeout,
}

/// The way into containers. Callers set the deadline.
pub trait Exec: Send + Sync {
    fn run<'a>(
        &'a self,
        pod: &'a Pod,
        container: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<Exit, Error>>;
}

impl Exec for Api {
    fn run<'a>(
        &'a self,
        pod: &'a Pod,
        container: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<Exit, Error>> {
        Box::pin(async move {
            let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(
                self.client().clone(),
                pod.namespace(),
            );
            let options = AttachParams::default().container(container).stderr(false);
            let mut process = pods.exec(pod.name(), command, &options).await.map_err(refusal)?;
            let (stdout, status) =
                process.stdout().zip(process.take_status()).ok_or(Error::Unreachable)?;
            let (mut kept, mut stdout) = (Vec::new(), stdout.take(MAX_OUTPUT));
            stdout.read_to_end(&mut kept).await.map_err(|_| Error::Unreachable)?;
            // The status comes only after all the output.
            let _ = tokio::io::copy(&mut stdout.into_inner(), &mut tokio::io::sink()).await;
            let code = exit_code(status.await.ok_or(Error::Unreachable)?)?;
            Ok(Exit { code, stdout: String::from_utf8_lossy(&kept).into_owned() })
        })
    }
}

fn refusal(error: kube::Error) -> Error {
    match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => {
            Error::Refused(status.as_u16())
        }
        _ => Error::Unreachable,
    }
}

fn exit_code(status: Status) -> Result<i32, Error> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let code = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    let message = status.message.unwrap_or_default().to_lowercase();
    let is_absent = ["executable file", "no such file"].iter().any(|text| message.contains(text));
    code.and_then(|cause| cause.message?.parse().ok()).ok_or(if is_absent {
        Error::NoProgram
    } else {
        Error::Unreachable
    })
}
