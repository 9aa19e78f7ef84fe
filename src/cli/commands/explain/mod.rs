//! `restamp explain`: all that restamp knows of one workload, or of one source.

mod source;
mod workload;

use std::process::ExitCode;

use serde::Serialize;

use crate::{
    cli::{
        halts::{self, Halt},
        installation::Home,
        output::{Output, Report},
        scope::{Cluster, Within},
        states::States,
        survey::Catalog,
        target::Target,
        tracking::TrackingView,
    },
    ops::Result,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp explain deploy/web -n shop     what it reads, its settings, and why it last rolled
  restamp explain configmap/settings     who reads which key")]
pub struct Args {
    /// A workload, a ConfigMap or a Secret
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    home: Home,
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
    let target = Target::parse(&args.object, &args.cluster.kinds()?)?;
    let (survey, namespace) = args.within.survey(&args.cluster).await?;
    let workloads = survey.workloads().await?;
    let mut halts = halts::read(&survey, &workloads).await?;
    halts.retain(|halt| halt.touches(&target));
    match &target {
        Target::Source(id) => {
            let view = TrackingView::read(&survey, args.cluster.name.as_deref()).await?;
            let explanation = source::explain(&survey, &namespace, id, &workloads, &view).await?;
            args.output.format.emit(&Answer { halts, explanation }, &survey.finish())?;
        }
        Target::Workload(..) => {
            let states = States::read(&survey, &args.cluster, &args.home)
                .await?
                .with_pods(&survey, &workloads)
                .await?;
            let workload = survey.pick(&workloads, &target)?;
            let explanation = workload::explain(workload, &states, &Catalog::read(&survey).await?);
            args.output.format.emit(&Answer { halts, explanation }, &survey.finish())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
