//! `restamp pause` and `restamp resume`.

use std::process::ExitCode;

use super::Brake;
use crate::{
    cli::{
        installation::Home,
        output::{self, Tone},
        scope::{Cluster, Within},
        survey::{Found, Survey},
        target::{Subject, Target},
    },
    cluster::resource::Resource,
    model::{
        brake::Entry,
        settings::values,
        text::{listed, quoted},
        workload::WorkloadId,
    },
    ops::Result,
};

const SCOPES: &str =
    "give -A for the cluster, -n NAMESPACE for a namespace, or a workload such as deploy/web";

#[derive(clap::Args)]
#[command(after_help = "A pause stops restamp's own actions. It never delays anyone's write, and \
does not stop a rollout that has begun.

Examples:
  restamp pause -A --reason \"incident 42\"   the whole cluster
  restamp pause -n shop                     one namespace
  restamp pause -n shop deploy/web          one workload")]
pub struct Pause {
    /// Why; shown in the status of whatever waits
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    reach: Reach,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp resume -A                   lift the cluster's pause; narrower ones stay
  restamp resume -n shop deploy/web")]
pub struct Resume {
    #[command(flatten)]
    reach: Reach,
}

#[derive(clap::Args)]
struct Reach {
    /// One workload, such as deploy/web
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    workload: Vec<String>,
    /// The whole cluster
    #[arg(short = 'A', long, conflicts_with_all = ["workload", "namespace"])]
    all_namespaces: bool,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    home: Home,
}

enum Scope {
    Cluster,
    Namespace(String),
    Workload(WorkloadId),
}

impl Scope {
    fn key(&self) -> String {
        match self {
            Self::Cluster => Entry::Cluster.key(),
            Self::Namespace(name) => Entry::Namespace(name).key(),
            Self::Workload(id) => Entry::Workload(id).key(),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Cluster => "the cluster".into(),
            Self::Namespace(name) => format!("namespace {name}"),
            Self::Workload(id) => format!("{} in {}", Subject::from(id), id.namespace),
        }
    }

    /// A misspelt name would look like a pause and stop nothing.
    async fn check_exists(&self, survey: &Survey) -> Result<()> {
        let found = match self {
            Self::Cluster => return Ok(()),
            Self::Namespace(name) => survey.get(&Resource::NAMESPACES, None, name).await?,
            Self::Workload(id) => {
                survey.get(&Resource::of_workload(&id.kind), Some(&id.namespace), &id.name).await?
            }
        };
        let Found::Present(object) = found else {
            return if found == Found::Absent {
                Err(format!("found no {}", self.name()).into())
            } else {
                Ok(())
            };
        };
        match object["spec"]["workloadRef"]["name"].as_str() {
            Some(name) => {
                Err(format!("restamp stamps the workload that it refers to; pause deploy/{name}")
                    .into())
            }
            None => Ok(()),
        }
    }
}

impl Reach {
    /// No scope is implied: either guess, the cluster or the context's namespace, could be costly.
    async fn resolve(&self) -> Result<(Survey, Brake, Option<Scope>)> {
        let (survey, namespace) = self.within.survey(&self.cluster).await?;
        let scope = match &self.workload[..] {
            [] if self.all_namespaces => Some(Scope::Cluster),
            [] => self.within.namespace.is_some().then(|| Scope::Namespace(namespace.into())),
            words => match Target::parse(words, &survey.kinds)? {
                Target::Workload(kind, name) => {
                    Some(Scope::Workload(WorkloadId { namespace, name, kind }))
                }
                Target::Source(id) => return Err(format!("{id} cannot be paused; {SCOPES}").into()),
            },
        };
        let brake = Brake::find(&survey, &self.cluster, &self.home).await?;
        Ok((survey, brake, scope))
    }
}

pub async fn pause(Pause { reason, reach }: Pause) -> Result {
    let (survey, mut brake, scope) = reach.resolve().await?;
    let scope = scope.ok_or_else(|| format!("say what to pause: {SCOPES}"))?;
    scope.check_exists(&survey).await?;
    let reason = reason.unwrap_or("true".into());
    if values::boolean(&reason) == Ok(false) {
        return Err(
            format!("the reason {} would read as no pause; give another", quoted(&reason)).into()
        );
    }
    brake.write([(scope.key(), Some(reason))].into()).await?;
    output::print_with(&Tone::Plain.line(format!("Paused {}.", scope.name())), &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

pub async fn resume(Resume { reach }: Resume) -> Result {
    let (survey, mut brake, scope) = reach.resolve().await?;
    let in_force = |brake: &Brake| match &brake.pauses()[..] {
        [] => "Nothing is paused.".to_owned(),
        pauses => format!("Still paused: {}.", listed(pauses)),
    };
    let scope =
        scope.ok_or_else(|| format!("say what to resume: {SCOPES}. {}", in_force(&brake)))?;
    let done = if brake.entries.keys().any(|key| key.eq_ignore_ascii_case(&scope.key())) {
        brake.write([(scope.key(), None)].into()).await?;
        format!("Resumed {}.", scope.name())
    } else {
        format!("There was no pause on {}.", scope.name())
    };
    output::print_with(
        &Tone::Plain.line(format!("{done} {}", in_force(&brake))),
        &survey.finish(),
    )?;
    Ok(ExitCode::SUCCESS)
}
