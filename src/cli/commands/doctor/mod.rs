//! `restamp doctor`: whether an installation works, and the fix for each way in which it does not.

mod overlap;
mod records;
mod rights;
mod webhook;

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;

use self::overlap::Overlap;
use super::brake::Brake;
use crate::{
    cli::{
        halts::{self, Halt},
        installation::{DEFAULT_NAME, DEFAULT_NAMESPACE, Installation, Lease},
        output::{Cell, Output, Report, Table, Tone, counted, when, word},
        program,
        scope::{Cluster, object_name},
        survey::{Survey, failure},
    },
    cluster::api::{Api, Error},
    model::{
        Name,
        json::Lenient,
        lease::self_check::{Finding, GateRules, SelfCheck},
        names::ENABLED,
        text::listed,
        workload::{
            namespace::{Mode, Namespace},
            tracking::Policy,
        },
    },
    ops::Result,
    rules::advice,
};

#[derive(clap::Args)]
#[command(
    after_help = "It writes nothing. Exit status: 0, or 1 if a check fails, or 2 on an error.

Examples:
  restamp doctor
  restamp doctor --name team-a -o json"
)]
pub struct Args {
    /// Look for halts in this namespace only [default: all]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<Name>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

/// The result of one check.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Ok,
    Warning,
    Failed,
    /// It could not be checked, which says nothing about restamp.
    Unknown,
}

/// One line of the report.
#[derive(Serialize)]
struct Check {
    check: &'static str,
    result: Verdict,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Verdict {
    fn on(self, check: &'static str, detail: impl Into<String>) -> Check {
        Check { check, result: self, detail: detail.into(), fix: None }
    }
}

impl Check {
    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// One of the leader's own findings. That of a fault ends in its fix, after a colon.
    fn found(check: &'static str, finding: Finding, passed: &str, fault: Verdict) -> Self {
        match finding {
            Finding::Passed => Verdict::Ok.on(check, passed),
            Finding::Failed(why) => match why.split_once(": ") {
                Some((detail, fix)) => fault.on(check, detail).fix(fix),
                None => fault.on(check, why),
            },
            Finding::Unknown(why) => Verdict::Unknown.on(check, why),
        }
    }

    fn unknown(check: &'static str, right: &str, error: &Error) -> Self {
        if error.is(403) {
            Verdict::Unknown
                .on(check, format!("you may not {right}"))
                .fix("run this as a cluster administrator")
        } else {
            Verdict::Unknown.on(check, format!("cannot {right}: {error}"))
        }
    }
}

/// The report that `doctor` prints.
#[derive(Serialize)]
struct Diagnosis {
    halts: Vec<Halt>,
    checks: Vec<Check>,
}

/// The installation that is being checked. If none is registered, it has the default names.
struct Examined<'a> {
    api: &'a Api,
    name: Name,
    namespace: Name,
    installation: Option<Installation>,
}

pub async fn run(args: Args) -> Result {
    let survey = args.cluster.survey(None).await?;
    let api = &survey.api;
    let user = api.user_name().await.map_err(|error| failure(api, "ask who you are", &error))?;
    let mut checks = vec![Verdict::Ok.on("cluster", format!("{}, as {user}", api.server))];

    let all_namespaces = survey.namespaces().await?;
    let (installation, refusal) = match Installation::find(api, args.cluster.name.as_deref()).await
    {
        Ok(found) => (sole(found, &all_namespaces)?, None),
        Err(error) => (None, Some(error)),
    };
    let name = args.cluster.name.clone().or(installation.as_ref().map(|found| found.name.clone()));
    let name = name.unwrap_or(DEFAULT_NAME.into());
    let namespace = args
        .cluster
        .home(api, &name, installation.as_ref())
        .await
        .unwrap_or(DEFAULT_NAMESPACE.into());
    let examined = Examined { api, name, namespace, installation };

    let (mut webhook, (leader, self_check), rights, records, overlaps, pauses) = tokio::join!(
        webhook::check(&examined, refusal.as_ref()),
        leader(&examined),
        rights::check(&examined, &survey.kinds),
        records::check(&examined),
        overlap::check(&examined, &all_namespaces),
        pauses(&examined),
    );
    let SelfCheck { webhook: reached, policy, alerts } = self_check;
    // A probe of this command's own is the newer, where the user may make one.
    let unprobed =
        |check: &&mut Check| check.check == "reachable" && check.result == Verdict::Unknown;
    if let Some(check) = webhook.iter_mut().find(unprobed)
        && !matches!(reached, Finding::Unknown(_))
    {
        *check =
            Check::found("reachable", reached, "the leader's probe reaches it", Verdict::Failed);
    }
    checks.extend(webhook);
    checks.extend([leader, rights]);
    checks.extend(rights::check_pinning(&examined).await);
    checks.extend(namespaces(&examined, &all_namespaces));
    checks.push(records);
    // restamp works without its policies, and an administrator may have turned them off.
    checks.push(Check::found("policy", policy, "restamp's account is confined", Verdict::Warning));
    checks.extend(alerts.map(|GateRules { finding, count }| {
        let passed = match count {
            Some(count) => format!("Prometheus answers, with {}", counted(count, "gate rule")),
            None => "Prometheus answers, but does not list its rules".into(),
        };
        Check::found("alerts", finding, &passed, Verdict::Failed)
    }));
    checks.extend(overlaps);
    checks.extend(pauses);
    let mut warnings = survey.finish();

    // A survey of its own, so that what a check already says is not repeated as a warning.
    let scoped = args.cluster.survey(args.namespace).await?;
    let (halts, check) = halted(&examined, &scoped).await;
    let partial = scoped.finish();
    if check.result != Verdict::Unknown {
        warnings.extend(partial);
    }
    checks.insert(if halts.is_empty() { checks.len() } else { 0 }, check);
    let has_failed = checks.iter().any(|check| check.result == Verdict::Failed);
    args.output.format.emit(&Diagnosis { halts, checks }, &warnings)?;
    Ok(ExitCode::from(u8::from(has_failed)))
}

/// A halt is restamp doing its job, so it is a warning and not a failure.
async fn halted(examined: &Examined<'_>, survey: &Survey) -> (Vec<Halt>, Check) {
    let found = async {
        let mut halts = halts::read(survey, &survey.workloads().await?).await?;
        if let Some(installation) = &examined.installation {
            halts.retain(|halt| installation.policy.includes(&halt.namespace));
        }
        Result::<_>::Ok(halts)
    };
    match found.await {
        Err(error) => (Vec::new(), Verdict::Unknown.on("halts", error.to_string())),
        Ok(halts) if halts.is_empty() => {
            (halts, Verdict::Ok.on("halts", format!("none {}", survey.place())))
        }
        Ok(halts) => {
            let names = halts.iter().map(|halt| format!("{} in {}", halt.what(), halt.namespace));
            let check = Verdict::Warning
                .on("halts", listed(names))
                .fix("fix or revert the config, or release it, as each halt says");
            (halts, check)
        }
    }
}

/// As [`Installation::sole`], with an error that also names the namespaces that several serve.
fn sole(found: Vec<Installation>, namespaces: &[Value]) -> Result<Option<Installation>> {
    let overlaps = Overlap::find(&found, namespaces);
    Installation::sole(found).map_err(|error| {
        let mut parts = vec![error.to_string()];
        parts.extend(overlaps.iter().map(Overlap::describe));
        parts.join("; ").into()
    })
}

impl Examined<'_> {
    fn logs(&self) -> String {
        format!("kubectl logs -n {} deploy/{}", self.namespace, self.name)
    }
}

/// Whether there is a leader, and what it has found out about its own installation.
async fn leader(examined: &Examined<'_>) -> (Check, SelfCheck) {
    let Examined { api, name, namespace, .. } = examined;
    let fix = format!("start restamp, or see why it does not lead: {}", examined.logs());
    let failed = |detail| (Verdict::Failed.on("leader", detail).fix(&fix), SelfCheck::default());
    let lease = match Lease::get(api, namespace, name).await {
        Ok(Some(lease)) => lease,
        Ok(None) => return failed(format!("there is no Lease {name} in {namespace}")),
        Err(error) => {
            let unread = || Finding::Unknown("the leader's Lease has the answer".into());
            let check = Check::unknown("leader", &format!("get leases in {namespace}"), &error);
            return (check, SelfCheck { webhook: unread(), policy: unread(), alerts: None });
        }
    };
    let Ok(Some(holder)) = lease.live_holder(api).await else {
        let renewed = lease.renewed.map(|time| format!(", last renewed {}", when(time, false)));
        return failed(format!("nobody holds the Lease{}", renewed.unwrap_or_default()));
    };
    (Verdict::Ok.on("leader", holder), lease.self_check)
}

fn namespaces(examined: &Examined<'_>, all: &[Value]) -> Vec<Check> {
    if all.is_empty() {
        return vec![Verdict::Unknown.on("namespaces", "you may not list them")];
    }
    let unrestricted = Policy::default();
    let policy = examined.installation.as_ref().map_or(&unrestricted, |found| &found.policy);
    let (mut checks, mut enabled, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for object in all {
        let name = object["metadata"]["name"].text();
        match Namespace::reduce(object).label {
            Some(Mode::All | Mode::OptIn) if !policy.includes(name) => left_out.push(name),
            Some(Mode::All) => enabled.push(name.to_owned()),
            Some(Mode::OptIn) => enabled.push(format!("{name} (opt-in)")),
            Some(Mode::Off) | None => {}
        }
        if policy.includes(name) {
            for problem in advice::on_other_kind("Namespace", object) {
                checks.push(Verdict::Warning.on("namespaces", format!("{name}: {problem}")));
            }
        }
    }
    enabled.extend(policy.unlabelled_opt_in.then(|| "all that have no label (opt-in)".into()));
    checks.insert(
        0,
        if enabled.is_empty() {
            Verdict::Warning
                .on("namespaces", "none is enabled")
                .fix(format!("kubectl label namespace NAME {ENABLED}=true"))
        } else {
            Verdict::Ok.on("namespaces", listed(enabled))
        },
    );
    if !left_out.is_empty() {
        let detail =
            format!("labelled, but outside this installation's --namespaces: {}", listed(left_out));
        checks.push(
            Verdict::Warning
                .on("namespaces", detail)
                .fix("add them, unless another installation has them"),
        );
    }
    checks
}

async fn pauses(examined: &Examined<'_>) -> Option<Check> {
    let brake = Brake::read(examined.api, &examined.namespace, &examined.name).await.ok()?;
    let pauses = brake.pauses();
    (!pauses.is_empty()).then(|| {
        Verdict::Warning
            .on("pauses", listed(pauses))
            .fix(format!("{} resume, when they have served", program()))
    })
}

impl Report for Diagnosis {
    fn text(&self, is_wide: bool) -> String {
        let mut table = Table::default();
        for Check { check, result, detail, fix } in &self.checks {
            let tone = match result {
                Verdict::Ok => Tone::Good,
                Verdict::Warning => Tone::Warning,
                Verdict::Failed => Tone::Bad,
                Verdict::Unknown => Tone::Faint,
            };
            table.row([tone.cell(word(result)), check.into(), detail.into()]);
            if let Some(fix) = fix {
                table.row(["", "", &format!("fix: {fix}")].map(Cell::from));
            }
        }
        halts::text(&self.halts, is_wide) + &table.render()
    }
}
