//! `restamp plan`: what applying some manifests would restart.
//!
//! Both sides are digested under a key that exists for this run alone, and compared by the
//! controller's rules.

mod apply;
mod baseline;
mod forecast;
mod report;
mod transition;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use clap::ValueEnum;
use futures::{StreamExt, TryStreamExt, stream};

use self::{
    baseline::Baseline,
    forecast::{Forecast, Forecaster},
    report::Plan,
    transition::Transition,
};
use crate::{
    cli::{
        manifests::{self, Loader, Manifest, Manifests},
        output::{self, Format},
        scope::{Cluster, Within},
        tracking::TrackingView,
    },
    cluster::key,
    model::{digest::Key, text::listed},
    ops::Result,
};

/// Each takes about ten requests.
const NAMESPACES_AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if no workload is affected, 1 if any is or may be, 2 on an error.

Examples:
  restamp plan -f deploy/                          against the cluster
  restamp plan -f deploy/ --fail-on cannot-start   as a gate that a normal release passes
  restamp plan -f new/ --from old/ -o markdown     for a pull request, with no cluster
  restamp plan -n shop -f <(helm template shop .)  what a chart would do"
)]
pub struct Args {
    /// The manifests: a file, a directory, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// Compare with these manifests, and contact no cluster; may be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Take what only --from has as deleted
    #[arg(long, requires = "from")]
    prune: bool,
    /// Read the directories within directories
    #[arg(short = 'R', long)]
    recursive: bool,
    /// What the exit status 1 stands for, besides a plan that is incomplete
    #[arg(long, value_name = "WHAT", default_value = "change", ignore_case = true)]
    fail_on: FailOn,
    #[command(flatten)]
    within: Within,
    /// The form of the answer
    #[arg(short, long, default_value = "text", ignore_case = true)]
    output: PlanFormat,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Clone, Copy, ValueEnum)]
enum PlanFormat {
    Text,
    Wide,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FailOn {
    /// Some workload is affected, or may be
    Change,
    /// Some workload's new pods could not start
    CannotStart,
}

#[derive(Default)]
struct Comparison {
    transitions: Vec<(String, Transition)>,
    view: TrackingView,
    warnings: Vec<String>,
    doubts: Vec<String>,
}

pub async fn run(args: Args) -> Result {
    if args.filename.iter().chain(&args.from).filter(|path| manifests::is_stdin(path)).count() > 1 {
        return Err("standard input can be read only once; give the other side as a file".into());
    }
    let key = key::ephemeral();
    let Comparison { transitions, mut view, mut warnings, mut doubts } = if args.from.is_empty() {
        with_cluster(&args, &key).await?
    } else {
        with_files(&args, &key)?
    };

    let mut workloads = Vec::new();
    for (name, transition) in &transitions {
        if let Some(namespace) = &transition.namespace {
            view.insert(name, namespace.clone());
        }
        let forecaster = Forecaster { transition, view: &view, key: &key };
        workloads.extend(transition.workloads.iter().filter_map(|step| forecaster.of(step)));
        warnings.extend(transition.warnings.iter().cloned());
        doubts.extend(transition.doubts.iter().cloned());
    }
    let plan = Plan {
        workloads,
        incomplete: !doubts.is_empty() || view.has_unknown_kinds,
        has_namespaces: transitions.len() > 1,
    };
    warnings.splice(..0, doubts);
    match args.output {
        PlanFormat::Text => Format::Text.emit(&plan, &warnings)?,
        PlanFormat::Wide => Format::Wide.emit(&plan, &warnings)?,
        PlanFormat::Json => Format::Json.emit(&plan, &warnings)?,
        PlanFormat::Yaml => Format::Yaml.emit(&plan, &warnings)?,
        PlanFormat::Markdown => output::print_with(&plan.markdown(&warnings), &warnings)?,
    }
    let counts = |found: &Forecast| args.fail_on == FailOn::Change || found.cannot_start;
    Ok(ExitCode::from(u8::from(plan.incomplete || plan.workloads.iter().any(counts))))
}

async fn with_cluster(args: &Args, key: &Key) -> Result<Comparison> {
    let (api, kinds) = (args.cluster.connection.connect().await?, args.cluster.kinds()?);
    let namespace = args.within.namespace.as_deref().unwrap_or(api.default_namespace());
    let new = Loader::new(&kinds, namespace, args.recursive).read_some(&args.filename)?;

    let spaces = by_namespace(&new);
    let only =
        if spaces.len() == 1 { spaces.keys().next().map(|name| (*name).into()) } else { None };
    let survey = crate::cli::survey::Survey::new(api, kinds, only, None);
    let transition = async |(name, manifests): (&&str, &Vec<&Manifest>)| -> Result<_> {
        let baseline = Baseline::of_cluster(&survey, name, manifests, key).await?;
        Ok((name.to_string(), Transition::new(baseline, manifests, false, key)))
    };
    let transitions =
        stream::iter(&spaces).map(transition).buffered(NAMESPACES_AT_ONCE).try_collect();
    let (transitions, view) =
        tokio::join!(transitions, TrackingView::of_installations(&survey, &args.cluster));
    let transitions = transitions?;
    survey.require_listed(|_| true)?;
    Ok(Comparison {
        transitions,
        doubts: new.doubts.clone(),
        view,
        warnings: [new.warnings.clone(), survey.finish()].concat(),
    })
}

fn with_files(args: &Args, key: &Key) -> Result<Comparison> {
    let namespace = args.within.namespace.as_deref().unwrap_or("default");
    let kinds = args.cluster.kinds()?;
    let loader = Loader::new(&kinds, namespace, args.recursive);
    let (new, old) = (loader.read_some(&args.filename)?, loader.lenient().read(&args.from)?);
    let doubts = [new.doubts.clone(), old.doubts.clone()].concat();
    let mut warnings = [new.warnings.clone(), old.warnings.clone()].concat();
    let gone: Vec<_> = old.objects.keys().filter(|id| !new.objects.contains_key(id)).collect();
    if !(args.prune || gone.is_empty()) {
        let gone = listed(gone.iter().map(|(subject, _)| subject));
        warnings.push(format!(
            "only --from has {gone}; add --prune if applying deletes what is left out"
        ));
    }

    let (mut new, old) = (by_namespace(&new), by_namespace(&old));
    for name in old.keys() {
        new.entry(name).or_default();
    }
    let transition = |(name, manifests): (&str, Vec<&Manifest>)| {
        let baseline = Baseline::of_manifests(old.get(name).map_or(&[], Vec::as_slice), key);
        (name.to_owned(), Transition::new(baseline, &manifests, args.prune, key))
    };
    Ok(Comparison {
        transitions: new.into_iter().map(transition).collect(),
        warnings,
        doubts,
        ..Comparison::default()
    })
}

fn by_namespace(manifests: &Manifests) -> BTreeMap<&str, Vec<&Manifest>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((subject, _), manifest) in &manifests.objects {
        found.entry(subject.namespace.as_str()).or_default().push(manifest);
    }
    found
}
