//! Whether restamp tracks a workload, as far as the user's rights let anyone tell.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    bulletins::Bulletins, commands::brake::Brake, installation::Installation, program,
    scope::Cluster, survey::Survey,
};
use crate::{
    cluster::{
        api::JSON,
        resource::Resource,
        watch::{self, Feed},
    },
    model::{
        Name,
        change::{
            brake::{Brakes, Entries, config_map_name},
            bulletin::Bulletin,
        },
        json::{Lenient, parse_object},
        lease::self_check::{Finding, SelfCheck},
        settings::{Pin, Settings},
        text::listed,
        workload::{
            Owner, Workload, WorkloadId,
            namespace::{Mode, Namespace},
            tracking::{Policy, Selection, Tracking, Untracked},
        },
    },
    ops::Result,
};

/// Whether a workload is tracked.
#[derive(Clone, Debug, PartialEq)]
pub enum TrackingState {
    Tracked,
    /// It depends on something that the user cannot see.
    Unsure(&'static str),
    Untracked(String),
}

/// What the user can see of the namespaces and installations that decide what is tracked.
#[derive(Default)]
pub struct TrackingView {
    /// One that is not here could not be read.
    namespaces: HashMap<Name, Namespace>,
    /// Of each installation; empty if none is to be seen.
    policies: Vec<Policy>,
    /// Those that could be read, each with the policy of its installation.
    brakes: Vec<(Policy, Brakes)>,
    /// An installation handles kinds that this command was not told of.
    pub has_unknown_kinds: bool,
}

impl TrackingView {
    /// Reads the installations, and the namespaces in the survey's scope.
    pub async fn read(survey: &Survey, cluster: &Cluster) -> Result<Self> {
        let (namespaces, mut view) =
            tokio::join!(survey.namespaces(), Self::of_installations(survey, cluster));
        for namespace in &namespaces? {
            view.put(namespace);
        }
        Ok(view)
    }

    /// Reads only the installations. Most users may not, so a failure gives no warning.
    pub async fn of_installations(survey: &Survey, cluster: &Cluster) -> Self {
        let Ok(found) = Installation::find(&survey.api, cluster.name.as_deref()).await else {
            return Self::of_unseen_installation(survey, cluster).await;
        };
        let doctor = format!("run `{} doctor`", program());
        if found.is_empty() {
            survey.warn(format!(
                "restamp's webhook is not registered, so this is what it would track; {doctor}"
            ));
        }
        let is_relevant = |installation: &&Installation| {
            survey.namespace.as_ref().is_none_or(|name| installation.policy.includes(name))
        };
        let (mut brakes, mut has_unknown_kinds) = (Vec::new(), false);
        for installation in found.iter().filter(is_relevant) {
            let name = &installation.name;
            let lease = installation.lease(&survey.api).await;
            let home = lease.as_ref().ok().and_then(Option::as_ref).map(|lease| &*lease.namespace);
            brakes.push((installation.policy.clone(), read_brakes(survey, name, home).await));
            match lease.map(|lease| lease.filter(|lease| !lease.is_abandoned())) {
                Ok(Some(lease)) => warn_of_failed_checks(survey, &lease.self_check),
                Ok(None) => warn_of_no_leader(survey, name),
                Err(_) => {}
            }
            let mut unknown = installation.resources();
            unknown.retain(|&(group, plural)| {
                !survey.kinds.iter().any(|kind| kind.group == group && kind.plural == plural)
            });
            if !unknown.is_empty() {
                has_unknown_kinds = true;
                let unknown =
                    listed(unknown.iter().map(|(group, plural)| format!("{plural}.{group}")));
                survey.warn(format!(
                    "{name} also handles {unknown}; pass its --kinds-file to see them"
                ));
            }
        }
        let policies = found.into_iter().map(|installation| installation.policy).collect();
        Self { policies, brakes, has_unknown_kinds, ..Self::default() }
    }

    /// For a team, which cannot see webhooks, and learns of the installation from its bulletins.
    async fn of_unseen_installation(survey: &Survey, cluster: &Cluster) -> Self {
        let bulletins = Bulletins::read(survey).await;
        bulletins.warn(survey);
        let (name, home) = bulletins.installation(cluster);
        let mut brakes = read_brakes(survey, &name, Some(&home)).await;
        for posted in bulletins.all() {
            brakes.add_central_pauses(&posted.bulletin.pauses);
        }
        Self { brakes: vec![(Policy::default(), brakes)], ..Self::default() }
    }

    pub fn knows_namespaces(&self) -> bool {
        !self.namespaces.is_empty()
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    /// What is paused and why, if a pause that the user can see covers this workload.
    pub fn pause(&self, id: &WorkloadId) -> Option<String> {
        let name = &id.namespace;
        let acts = |policy: &Policy| {
            let yields =
                self.namespace(name).is_some_and(|namespace| policy.yields(name, namespace));
            policy.includes(name) && !yields
        };
        let mut relevant = self.brakes.iter().filter(|(policy, _)| acts(policy));
        relevant
            .find_map(|(_, brakes)| brakes.pause(id, jiff::Timestamp::now()))
            .map(|pause| pause.description)
    }

    pub fn put(&mut self, namespace: &Value) {
        self.insert(namespace["metadata"]["name"].text(), Namespace::reduce(namespace));
    }

    pub fn insert(&mut self, name: &str, namespace: Namespace) {
        self.namespaces.insert(name.into(), namespace);
    }

    /// A workload's settings, given the server's flags as a bulletin has them.
    pub fn settings(&self, workload: &Workload, bulletin: &Bulletin) -> Settings {
        let (mut policy, unseen) = (Policy::default(), Namespace::default());
        policy.pacing.soak = bulletin.soak.unwrap_or(policy.pacing.soak);
        policy.defaults.first_pod = bulletin.first_pod.unwrap_or_default();
        let namespace = self.namespace(&workload.id.namespace).unwrap_or(&unseen);
        Tracking::of(workload, namespace, &policy).settings
    }

    pub fn judge(&self, workload: &Workload) -> (TrackingState, Tracking) {
        let name = &workload.id.namespace;
        // What cannot be seen is taken in its most inclusive form, so "untracked" is always true.
        let enabled = Namespace { label: Some(Mode::All), ..Namespace::default() };
        let inclusive =
            Policy { unlabelled_opt_in: true, allow_pin: Pin::All, ..Policy::default() };
        let known = self.namespaces.get(name);
        let namespace = known.unwrap_or(&enabled);
        let policy = self.policies.iter().max_by_key(|policy| {
            (policy.includes(name), policy.mode(name, namespace) != Mode::Off)
        });
        let tracking = Tracking::of(workload, namespace, policy.unwrap_or(&inclusive));

        let is_unlabelled = namespace.label.is_none() && policy.is_none();
        let tracking_state = match &tracking.selection {
            Err(_) if policy.is_some_and(|policy| !policy.includes(name)) => {
                TrackingState::Untracked("restamp's --namespaces leaves its namespace out".into())
            }
            Err(Untracked::NotOptedIn) if is_unlabelled => {
                TrackingState::Untracked(Untracked::NamespaceOff.to_string())
            }
            Err(why) => TrackingState::Untracked(why.to_string()),
            Ok(_) if known.is_none() => TrackingState::Unsure(
                "it is tracked only if its namespace is labelled, which you may not read",
            ),
            Ok(_) if is_unlabelled => TrackingState::Unsure(
                "its namespace has no label, so it is tracked only if restamp runs with --unlabelled opt-in",
            ),
            Ok(_) => TrackingState::Tracked,
        };
        (tracking_state, tracking)
    }
}

pub fn warn_of_no_leader(survey: &Survey, name: &str) {
    survey.warn(format!(
        "{name} has no leader, so changes are not being acted on; run `{} doctor`",
        program()
    ));
}

pub fn warn_of_failed_checks(survey: &Survey, self_check: &SelfCheck) {
    for (_, finding) in self_check.findings() {
        if let Finding::Failed(why) = finding {
            survey.warn(why.clone());
        }
    }
}

/// The administrator's pauses in `home`, and the teams' in the survey's scope, as far as they can be read.
async fn read_brakes(survey: &Survey, installation: &str, home: Option<&str>) -> Brakes {
    let mut brakes = Brakes::default();
    if let Some(home) = home
        && let Ok(central) = Brake::read(&survey.api, home, installation).await
    {
        brakes = central.brakes();
    }
    let name = config_map_name(installation);
    let path = Feed::named(Resource::CONFIG_MAPS, survey.namespace.as_ref(), &name).path();
    let take = |json: &[u8]| {
        let object = parse_object(json).unwrap_or_default();
        let namespace = object["metadata"]["namespace"].text();
        brakes.set_team(namespace, Entries::of_team(namespace, object["data"].pairs()));
    };
    _ = watch::list(&survey.api, &path, JSON, take).await;
    brakes
}

/// How a workload would be tracked in an enabled namespace.
pub fn if_enabled(workload: &Workload) -> Tracking {
    TrackingView::default().judge(workload).1
}

/// Its references, whatever it or its owner has said about tracking them.
pub fn everything_read_by(workload: &Workload) -> Option<Selection> {
    let mut bare = workload.clone();
    bare.settings = None;
    bare.template_settings = None;
    bare.peer = None;
    bare.referrer = None;
    bare.owner = Owner::None;
    bare.health.stall = None;
    if_enabled(&bare).selection.ok()
}
