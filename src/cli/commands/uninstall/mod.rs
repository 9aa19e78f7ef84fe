//! `restamp uninstall`: takes restamp's annotations off workloads, and restarts nothing.

mod leftovers;

use std::process::ExitCode;

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use self::leftovers::Leftovers;
use crate::{
    cli::{
        installation::{Installation, Lease},
        output::{self, Output, Report, Table, Tone, counted},
        program,
        scope::{Cluster, object_name},
        survey::Survey,
        target::Subject,
    },
    cluster::{
        api::{Api, Error},
        pods,
        resource::Resource,
    },
    model::{
        Name,
        json::Lenient,
        names::{ASIDE, FIELD_MANAGER, LEDGER, STATUS},
        workload::{
            Owner, Workload,
            namespace::{Mode, Namespace},
            template,
            tracking::Policy,
        },
    },
    ops::Result,
};

const WRITES_AT_ONCE: usize = 8;
/// A workload in mid-rollout is written to often.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(
    after_help = "Run it after removing restamp itself, which would put its annotations back. \
It deletes no object, and leaves labels and settings as they are.

Examples:
  restamp uninstall --plan      say what it would do; works while restamp runs
  restamp uninstall             after helm uninstall, or kubectl delete -k
  restamp uninstall -n shop     after taking the label off one namespace"
)]
pub struct Args {
    /// Write nothing
    #[arg(long, alias = "dry-run")]
    plan: bool,
    /// Only this namespace [default: all]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<Name>,
    /// Every namespace, as is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

/// The report that `uninstall` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    is_plan: bool,
    cleaned: Vec<Subject>,
    failed: Vec<Failure>,
    /// A write that drops the stamp would roll these once.
    stamped: Vec<Subject>,
    /// Pods that had been set aside for a first pod.
    #[serde(rename = "givenBack", skip_serializing_if = "Vec::is_empty")]
    aside: Vec<Subject>,
    #[serde(flatten)]
    leftovers: Leftovers,
}

#[derive(Serialize)]
struct Failure {
    #[serde(flatten)]
    subject: Subject,
    why: String,
}

pub async fn run(args: Args) -> Result {
    let survey = args.cluster.survey(args.namespace).await?;
    let (workloads, namespaces) = tokio::try_join!(survey.workloads(), survey.namespaces())?;
    let marked: Vec<&Workload> =
        workloads.iter().filter(|workload| has_annotations(workload)).collect();
    match obstacle(&survey, args.cluster.name.as_deref(), &marked, &namespaces).await {
        Some(obstacle) if args.plan => survey.warn(obstacle),
        Some(obstacle) => return Err(obstacle.into()),
        None => {}
    }
    let leftovers = Leftovers::read(&survey, args.cluster.name.as_deref(), &marked).await?;
    let aside = give_back(&survey, args.plan).await?;
    let warnings = survey.finish();

    let stamped = workloads
        .iter()
        .filter(|workload| is_its_own(workload) && workload.annotations.stamp.is_some());
    let stamped = stamped.map(|workload| (&workload.id).into()).collect();
    let mut summary = Summary {
        is_plan: args.plan,
        cleaned: Vec::new(),
        failed: Vec::new(),
        stamped,
        aside,
        leftovers,
    };
    let progress = output::progress("{bar:30} {pos}/{len} workloads");
    progress.set_length(marked.len() as u64);
    let cleaning = async |workload: &&Workload| {
        (
            Subject::from(&workload.id),
            if args.plan { Ok(()) } else { clean(&survey.api, workload).await },
        )
    };
    let mut results = stream::iter(&marked).map(cleaning).buffered(WRITES_AT_ONCE);
    while let Some((subject, result)) = results.next().await {
        progress.inc(1);
        match result {
            Ok(()) => summary.cleaned.push(subject),
            Err(why) => summary.failed.push(Failure { subject, why }),
        }
    }
    drop(progress);

    // A controller that this user cannot see would adopt them again.
    if !args.plan
        && summary.failed.is_empty()
        && survey.workloads().await?.iter().any(has_annotations)
    {
        return Err(
            "the annotations came back, so a restamp still runs; remove it, and run this again"
                .into(),
        );
    }
    args.output.format.emit(&summary, &warnings)?;
    match summary.failed.len() {
        0 => Ok(ExitCode::SUCCESS),
        count => Err(format!(
            "{} could not be cleaned; fix the cause, and run this again",
            counted(count, "workload")
        )
        .into()),
    }
}

/// Returns to their ReplicaSets the pods that a leader left aside when it was killed.
async fn give_back(survey: &Survey, is_plan: bool) -> Result<Vec<Subject>> {
    let aside = match pods::aside(&survey.api, survey.namespace.as_deref()).await {
        Err(error) if error.is(403) => {
            survey.warn(format!("could not look for pods with the label {ASIDE}: {error}"));
            Vec::new()
        }
        found => found?,
    };
    let mut subjects = Vec::new();
    for pod in aside {
        let (namespace, name) = (pod.namespace().into(), pod.name().into());
        if !is_plan {
            let failed = |error| format!("could not give back pod {namespace}/{name}: {error}");
            pods::give_back(&survey.api, pod).await.map_err(failed)?;
        }
        subjects.push(Subject { namespace, kind: "Pod".into(), name });
    }
    Ok(subjects)
}

/// Knative copies a Service's annotations down to its Deployments, and would put them back.
fn is_its_own(workload: &Workload) -> bool {
    workload.owner != Owner::StampedWorkload
}

fn has_annotations(workload: &Workload) -> bool {
    is_its_own(workload)
        && (workload.annotations.ledger.is_some() || workload.annotations.status.is_some())
}

/// Why the annotations would come back. What cannot be read here is caught after the writes.
async fn obstacle(
    survey: &Survey,
    name: Option<&str>,
    marked: &[&Workload],
    namespaces: &[Value],
) -> Option<String> {
    let at_stake = |object: &&Value| {
        marked.iter().any(|workload| object["metadata"]["name"] == *workload.id.namespace)
    };
    let at_stake: Vec<_> = namespaces
        .iter()
        .filter(at_stake)
        .map(|o| (o["metadata"]["name"].text(), Namespace::reduce(o)))
        .collect();
    let covers = |policy: &Policy| {
        at_stake.iter().any(|(name, namespace)| policy.mode(name, namespace) != Mode::Off)
    };

    let registered = Installation::find(&survey.api, name).await.unwrap_or_default();
    let again = format!("then run `{} uninstall`", program());
    if let Some(Installation { name, .. }) = registered.iter().find(|found| covers(&found.policy)) {
        return Some(format!(
            "the webhook {name} would put the annotations back; first remove restamp (helm uninstall, kubectl delete -k, \
             or stop it and kubectl delete mutatingwebhookconfiguration {name}), {again}"
        ));
    }
    let mut leases = Lease::find(&survey.api, name).await.unwrap_or_default();
    leases
        .retain(|lease| lease.is_held() && registered.iter().all(|found| found.name != lease.name));
    if !covers(&Policy::default()) {
        return None;
    }
    let Lease { namespace, name, .. } = leases.pop()?;
    Some(format!(
        "{name} in namespace {namespace} still has a leader, which would put the annotations back; stop it, {again}"
    ))
}

async fn clean(api: &Api, workload: &Workload) -> Result<(), String> {
    let path = Resource::of_workload(&workload.id.kind)
        .object(Some(&workload.id.namespace), &workload.id.name);
    let mut current = workload.clone();
    for _ in 0..ATTEMPTS {
        match try_clean(api, &current).await {
            Ok(verdict) => return verdict.map_err(String::from),
            Err(error) if error.is(404) => return Ok(()),
            Err(error) if error.is(409) => {}
            Err(error) => return Err(error.to_string()),
        }
        let Some(object) = api.get(&path).await.map_err(|error| error.to_string())? else {
            return Ok(());
        };
        current =
            Workload::reduce(&workload.id.kind, &object).map_err(|error| error.to_string())?;
    }
    Err("it kept changing".into())
}

async fn try_clean(api: &Api, workload: &Workload) -> Result<Result<(), &'static str>, Error> {
    let annotations = json!({LEDGER: null, STATUS: null});
    let patch = json!({"metadata": {"resourceVersion": workload.resource_version, "annotations": annotations}});
    let rehearsed = api.patch_workload(&workload.id, FIELD_MANAGER, &patch, true).await?;
    if template::Summary::of(rehearsed.at(&workload.id.kind.template)).fingerprint
        != workload.template
    {
        return Ok(Err("another webhook would change its pod template, and so roll it"));
    }
    if rehearsed["metadata"]["annotations"][LEDGER].is_string() {
        return Ok(Err("restamp's webhook still puts the ledger back; remove restamp first"));
    }
    api.patch_workload(&workload.id, FIELD_MANAGER, &patch, false).await.map(|_| Ok(()))
}

impl Report for Summary {
    fn text(&self, _: bool) -> String {
        let verb = if self.is_plan { "Would remove" } else { "Removed" };
        let cleaned = counted(self.cleaned.len(), "workload");
        let mut text = format!(
            "{verb} the ledger and status of {cleaned}. Stamps stay, so nothing restarts.\n"
        );
        let mut section = |title: String, rows: Vec<(&Subject, &str)>| {
            let mut table = Table::default().indented();
            text += if rows.is_empty() { "" } else { &title };
            for (subject, why) in rows {
                table.row([
                    subject.namespace.as_str().into(),
                    subject.to_string().into(),
                    why.into(),
                ]);
            }
            text += &table.render();
        };
        let title = "A full replace (kubectl replace, Argo CD's Replace=true) drops the stamp, and would roll each of these once:";
        section(format!("\n{title}\n"), self.stamped.iter().map(|subject| (subject, "")).collect());
        let verb = if self.is_plan { "would go" } else { "went" };
        section(
            format!(
                "\nThese pods were aside for a first pod, and {verb} back to their ReplicaSets:\n"
            ),
            self.aside.iter().map(|pod| (pod, "")).collect(),
        );
        let waits = |is_turned_down| {
            let waits =
                self.leftovers.waiting.iter().filter(|it| it.is_turned_down == is_turned_down);
            waits.map(|wait| (&wait.subject, wait.why.as_str())).collect()
        };
        section(
            "\nChanges still wait for these, and nothing will deliver them; restart each when it may:\n".into(),
            waits(false),
        );
        section(
            "\nThe present config of these was turned down, and any new pod will read it; fix or revert the source first:\n".into(),
            waits(true),
        );
        section(
            "\nThese copies of config remain:\n".into(),
            self.leftovers.copies.iter().map(|copy| (copy, "")).collect(),
        );
        section(
            format!("\n{}", Tone::Bad.line("Not cleaned:")),
            self.failed.iter().map(|f| (&f.subject, &*f.why)).collect(),
        );
        text + &self.leftovers.text()
    }
}
