//! `restamp explain`: all that restamp knows of one workload, or of one source.

mod source;
mod workload;

use std::process::ExitCode;

use crate::{
    cli::{
        output::Output,
        scope::{Cluster, Within},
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
}

pub async fn run(args: Args) -> Result {
    let target = Target::parse(&args.object, &args.cluster.kinds()?)?;
    let (survey, namespace) = args.within.survey(&args.cluster).await?;
    let view = TrackingView::read(&survey, args.cluster.name.as_deref());
    let (workloads, view) = tokio::try_join!(survey.workloads(), view)?;
    match &target {
        Target::Source(id) => {
            let explanation = source::explain(&survey, &namespace, id, &workloads, &view).await?;
            args.output.format.emit(&explanation, &survey.finish())?;
        }
        Target::Workload(..) => {
            let workload = survey.pick(&workloads, &target)?;
            let catalog = Catalog::read(&survey).await?;
            args.output
                .format
                .emit(&workload::explain(workload, &view, &catalog), &survey.finish())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
