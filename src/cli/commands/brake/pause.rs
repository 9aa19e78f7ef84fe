//! `restamp pause` and `restamp resume`.

use std::process::ExitCode;

use jiff::{SignedDuration, Timestamp};

use super::{
    Brake,
    location::{Location, may_write},
};
use crate::{
    cli::{
        bulletins::Bulletins,
        output::{self, Tone},
        scope::{Cluster, Within},
        survey::{Found, Survey, failure},
        target::{Subject, Target},
    },
    cluster::resource::Resource,
    model::{
        Name,
        change::brake::{Entry, Terms, is_within},
        settings::values,
        text::listed,
        workload::WorkloadId,
    },
    ops::Result,
};

const SCOPES: &str =
    "give -A for the cluster, -n NAMESPACE for a namespace, or a workload such as deploy/web";

#[derive(clap::Args)]
#[command(after_help = "A pause stops restamp's own actions. It never delays anyone's write, and \
does not stop a rollout that has begun. Whoever may edit a namespace can pause it, but cannot lift an \
administrator's pause.

Examples:
  restamp pause -A --reason \"incident 42\"   the whole cluster
  restamp pause -n shop --for 2h            one namespace, for two hours
  restamp pause -n shop deploy/web          one workload")]
pub struct Pause {
    /// Why; shown in the status of whatever waits
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End the pause after this long, such as 2h or 14d
    #[arg(long = "for", value_name = "DURATION", value_parser = values::duration)]
    duration: Option<SignedDuration>,
    /// End the pause at this time, such as 2027-01-04T08:00:00Z or "2027-01-04 09:00 Europe/Berlin"
    #[arg(long, value_name = "TIME", value_parser = values::time, conflicts_with = "duration")]
    until: Option<Timestamp>,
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
    async fn resolve(&self) -> Result<(Survey, Option<Scope>)> {
        let (mut survey, namespace) = self.within.survey(&self.cluster).await?;
        if self.all_namespaces {
            survey.namespace = None;
        }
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
        Ok((survey, scope))
    }
}

pub async fn pause(Pause { reason, duration, until, reach }: Pause) -> Result {
    let now = Timestamp::now();
    let mut until = until;
    if let Some(duration) = duration {
        until = Some(Timestamp::from_second(now.as_second())? + duration);
    }
    if let Some(until) = until.filter(|until| *until <= now) {
        return Err(
            format!("the pause would end at {until}, which has passed; give a later end").into()
        );
    }
    let (survey, scope) = reach.resolve().await?;
    let scope = scope.ok_or_else(|| format!("say what to pause: {SCOPES}"))?;
    let mut brake = Brake::find(&survey, &reach.cluster).await?;
    scope.check_exists(&survey).await?;
    let by = survey.api.user_name().await;
    let by = by.map_err(|error| failure(&survey.api, "learn your user name", &error))?;
    let terms = Terms { reason: reason.unwrap_or_default().trim().into(), by, until };
    brake.write([(scope.key(), Some(serde_json::to_string(&terms)?))].into()).await?;
    let end = until.map(|until| format!(" until {until}")).unwrap_or_default();
    let done = format!("Paused {}{end}.", scope.name());
    output::print_with(&Tone::Plain.line(done), &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

pub async fn resume(Resume { reach }: Resume) -> Result {
    let (survey, scope) = reach.resolve().await?;
    let location = Location::find(&survey, &reach.cluster).await?;
    let mut pauses = Pauses::read(&survey, &location).await?;
    let scope =
        scope.ok_or_else(|| format!("say what to resume: {SCOPES}. {}", pauses.in_force()))?;
    let key = scope.key();
    let mut is_lifted = false;
    for brake in pauses.writable.iter_mut().filter(|brake| brake.has(&key)) {
        brake.write([(key.clone(), None)].into()).await?;
        is_lifted = true;
    }
    let name = scope.name();
    let is_kept = pauses.out_of_reach.iter().any(|kept| kept.eq_ignore_ascii_case(&key));
    let done = match (is_lifted, is_kept) {
        (true, false) => format!("Resumed {name}."),
        (true, true) => format!("Lifted one of two pauses on {name}."),
        (false, true) => format!("Did not resume {name}."),
        (false, false) => format!("There was no pause on {name}."),
    };
    let text = format!("{done} {}", pauses.in_force());
    output::print_with(&Tone::Plain.line(text), &survey.finish())?;
    Ok(ExitCode::SUCCESS)
}

/// The pauses that matter to a `resume`: the administrator's, and those of the namespace's team.
#[derive(Default)]
struct Pauses {
    /// restamp's namespace. A ConfigMap in any other pauses only there.
    home: Name,
    writable: Vec<Brake>,
    /// The keys of those in force that the user cannot lift.
    out_of_reach: Vec<String>,
}

impl Pauses {
    async fn read(survey: &Survey, location: &Location) -> Result<Self> {
        let Location { installation, home, team } = location;
        let mut pauses = Self { home: home.clone(), ..Self::default() };
        let central = Brake::read(&survey.api, home, installation).await;
        match (team, central) {
            (None, central) => pauses.writable.push(central?),
            (Some(namespace), Ok(central)) => {
                let keys = central.pauses().into_iter().map(str::to_ascii_lowercase);
                let covers =
                    |key: &String| *key == Entry::Cluster.key() || is_within(key, namespace);
                pauses.out_of_reach.extend(keys.filter(covers));
            }
            // A team may not read that ConfigMap, and is told of its part by the leader.
            (Some(namespace), Err(error)) => match Bulletins::read(survey).await.live(namespace) {
                Some(bulletin) => {
                    let in_force = |(_, terms): &(_, &Terms)| !terms.has_ended(Timestamp::now());
                    let keys = bulletin.pauses.iter().filter(in_force).map(|(key, _)| key.clone());
                    pauses.out_of_reach.extend(keys);
                }
                None => survey.warn(format!("an administrator's pause may remain: {error}")),
            },
        }
        let Some(namespace) = survey.namespace.as_ref().filter(|name| *name != home) else {
            return Ok(pauses);
        };
        match Brake::read(&survey.api, namespace, installation).await {
            // A team can write no other, so a refusal of this one should come as an error.
            Ok(own)
                if team.is_some() || may_write(&survey.api, namespace, installation).await? =>
            {
                pauses.writable.push(own);
            }
            Ok(own) => pauses.out_of_reach.extend(own.pauses().into_iter().map(String::from)),
            Err(error) if team.is_some() => return Err(error),
            Err(error) => survey.warn(format!("a team's pause may remain: {error}")),
        }
        Ok(pauses)
    }

    fn in_force(&self) -> String {
        let counts = |brake: &Brake, key: &str| {
            brake.namespace == self.home || is_within(&key.to_ascii_lowercase(), &brake.namespace)
        };
        let mut liftable = Vec::new();
        for brake in &self.writable {
            liftable.extend(brake.pauses().into_iter().filter(|key| counts(brake, key)));
        }
        let mut sentences = Vec::new();
        if !liftable.is_empty() {
            sentences.push(format!("Still paused: {}.", listed(liftable)));
        }
        if !self.out_of_reach.is_empty() {
            let keys = listed(&self.out_of_reach);
            sentences.push(format!("Still paused, and not yours to lift: {keys}."));
        }
        if sentences.is_empty() { "Nothing is paused.".into() } else { sentences.join(" ") }
    }
}
