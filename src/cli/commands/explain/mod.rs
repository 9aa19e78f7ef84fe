//! `restamp explain`: all that restamp knows of one workload, or of one source.

mod source;
mod workload;

use std::process::ExitCode;

use serde::Serialize;

use crate::{
    cli::{
        halts::{self, Halt},
        output::{self, Output, Report},
        scope::{Cluster, Within, object_name},
        states::States,
        survey::{Found, Survey},
        target::Target,
        tracking::TrackingView,
        unseen,
    },
    cluster::resource::Resource,
    model::workload::{Workload, pod::Pod},
    ops::Result,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp explain deploy/web -n shop     what it reads, its settings, and why it last rolled
  restamp explain configmap/settings     who reads which key")]
pub struct Args {
    /// A workload or one of its pods, a ConfigMap or a Secret
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

/// An explanation, after the halts that touch its object.
#[derive(Serialize)]
struct Answer<R> {
    halts: Vec<Halt>,
    #[serde(flatten)]
    explanation: R,
}

impl<R: Report> Report for Answer<R> {
    fn text(&self, is_wide: bool) -> String {
        halts::text(&self.halts, is_wide) + &self.explanation.text(is_wide)
    }
}

pub async fn run(args: Args) -> Result {
    let typed =
        args.object.iter().map(|word| word.trim().to_lowercase()).collect::<Vec<_>>().join("/");
    let pod = ["po/", "pod/", "pods/"].into_iter().find_map(|kind| typed.strip_prefix(kind));
    let named =
        pod.is_none().then(|| Target::parse(&args.object, &args.cluster.kinds()?)).transpose()?;
    let (survey, namespace) = args.within.survey(&args.cluster).await?;
    let workloads = survey.workloads().await?;
    let target = match named {
        Some(target) => target,
        None => owner(&survey, &object_name(pod.unwrap_or_default())?, &workloads).await?,
    };
    let mut halts = halts::read(&survey, &workloads).await?;
    halts.retain(|halt| halt.touches(&target));
    match &target {
        Target::Source(id) => {
            let view = TrackingView::read(&survey, &args.cluster).await?;
            let explanation = source::explain(&survey, &namespace, id, &workloads, &view).await?;
            args.output.format.emit(&Answer { halts, explanation }, &survey.finish())?;
        }
        Target::Workload(..) => {
            survey.pick(&workloads, &target)?;
            let (states, workloads) =
                States::read(&survey, &args.cluster, |workload| target.is(&workload.id)).await?;
            let states = states.with_pods(&survey, &workloads).await?;
            let workload = survey.pick(&workloads, &target)?;
            let resource = Resource::of_workload(&workload.id.kind);
            let object = survey.get(&resource, Some(&namespace), &workload.id.name).await?;
            // It tells which sources exist, which a user who may not list them is to be warned of.
            states.catalog.warn(&survey);
            let mut explanation = workload::explain(workload, &states);
            if let Found::Present(object) = object {
                explanation.problems.extend(unseen::injected(workload, &object));
            }
            args.output.format.emit(&Answer { halts, explanation }, &survey.finish())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The workload of a pod.
async fn owner(survey: &Survey, pod: &str, workloads: &[Workload]) -> Result<Target> {
    let found = survey.get(&Resource::PODS, survey.namespace.as_deref(), pod).await?;
    let Found::Present(object) = found else {
        output::warn(&survey.finish());
        return Err(format!("found no pod/{pod} {}", survey.place()).into());
    };
    let object = Pod(object);
    match workloads.iter().find(|workload| object.belongs_to(workload)) {
        Some(Workload { id, .. }) => Ok(Target::Workload(id.kind.clone(), id.name.clone())),
        None => Err(format!(
            "pod/{pod} belongs to no workload that restamp can roll; name one, such as deploy/web"
        )
        .into()),
    }
}
