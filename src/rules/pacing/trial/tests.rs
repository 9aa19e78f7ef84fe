//! One trial, begun at second 0 with a soak of 30 s and a timeout of 600 s.

use serde_json::json;

use super::*;
use crate::{
    model::{
        change::{
            alert::{Alert, Signal},
            status::Revision,
        },
        digest::Tag,
        fixtures::{at, deployment, reduce},
        workload::vitals::Vitals,
    },
    rules::holdings::Holdings,
};
use Condition::{CannotStart, Crashed, Ready, StartError, Unready};

struct Trial {
    last: Last,
    standing: Standing,
    need: Need,
    /// Of three, where its strategy allows none to be down.
    available: u32,
    lacks_source: bool,
    is_listed: bool,
    /// By default, at each check.
    pods_moved: Option<i64>,
    has_alerts: bool,
    /// What Prometheus answers, with a lag of 20 s.
    alerts: Option<Vec<Alert>>,
}

fn new(condition: Condition, since: i64) -> Vitals {
    let started = (condition >= Crashed).then(|| at(since));
    Vitals {
        has_stamp: true,
        condition,
        since: at(since),
        created: at(1),
        started,
        ..Vitals::default()
    }
}

fn old(condition: Condition, since: i64) -> Vitals {
    Vitals { has_stamp: false, is_pinned: true, created: at(-900), ..new(condition, since) }
}

/// After this many crashes, the last of which ended a run of `lasted` seconds.
fn after(pod: Vitals, crashes: u64, lasted: i64) -> Vitals {
    let lasted = SignedDuration::from_secs(lasted);
    Vitals { crashes, last_run: Some((pod.since - lasted, lasted)), ..pod }
}

fn looping(since: i64) -> Vitals {
    after(new(Crashed, since), 3, 0)
}

impl Trial {
    fn begin() -> Self {
        let last = Last {
            outcome: Some(Outcome::Running),
            proves: true,
            changes: vec![Tag::default()],
            images: Some(reduce(&deployment(&[])).images),
            ..Last::new(Action::Rollout, at(0), "secret/db".into(), None)
        };
        Self {
            last,
            standing: Standing::Rolling,
            need: Need::None,
            available: 3,
            lacks_source: false,
            is_listed: true,
            pods_moved: None,
            has_alerts: false,
            alerts: None,
        }
    }

    fn see(&mut self, second: i64, pods: &[Vitals]) -> Outcome {
        let (mut object, old) = (deployment(&[]), pods.iter().filter(|pod| !pod.has_stamp).count());
        let (total, updated) = if old == 0 { (3, 3) } else { (4, pods.len() - old) };
        object["spec"]["replicas"] = json!(3);
        object["spec"]["strategy"] =
            json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
        object["status"] = json!({
            "replicas": total, "updatedReplicas": updated, "availableReplicas": self.available,
        });
        let (pods, holdings) = self.is_listed.then(|| (pods.into(), Holdings::default())).unzip();
        let lag = SignedDuration::from_secs(20);
        let signal =
            self.alerts.clone().map(|alerts| Signal { at: at(second), lag, alerts }.into());
        let scene = Scene {
            overtaken: None,
            workload: &reduce(&object),
            stamp: &None,
            report: Some(&Report { at: at(second), pods, holdings, signal, ..Report::default() }),
            lacks_source: self.lacks_source,
            has_strays: false,
            has_alerts: self.has_alerts,
            is_observed: true,
            soak: SignedDuration::from_secs(30),
            timeout: SignedDuration::from_secs(600),
            progressed: at(0),
            first_ready: at(0),
            pods_moved: at(self.pods_moved.unwrap_or(second)),
            sources_moved: at(-10),
            now: at(second),
        };
        let followed = follow(self.last.clone(), &scene);
        (self.last, self.standing, self.need) = (followed.last, followed.standing, followed.pods);
        self.last.outcome.unwrap()
    }
}

#[test]
fn a_pod_that_never_ran_is_no_evidence_however_long_it_waits() {
    let (mut trial, pods) = (Trial::begin(), [old(Ready, -900), new(CannotStart, 1)]);
    let mut standing_at = |second| (trial.see(second, &pods), trial.standing);
    assert_eq!(standing_at(5), (Outcome::Running, Standing::Rolling));
    assert_eq!(standing_at(20), (Outcome::CannotStart, Standing::Rolling));
    assert_eq!(standing_at(60), (Outcome::CannotStart, Standing::CannotStart));
    assert_eq!(standing_at(9000), (Outcome::CannotStart, Standing::Absent));
    assert_eq!(trial.see(9031, &[new(Ready, 9000)]), Outcome::Healthy);
}

#[test]
fn a_start_error_counts_after_a_soak_unless_a_source_is_missing() {
    let pods = [new(StartError, 1)];
    assert_eq!(
        [30, 31].map(|second| Trial::begin().see(second, &pods)),
        [Outcome::Running, Outcome::Failed]
    );
    assert_eq!(Trial { lacks_source: true, ..Trial::begin() }.see(99, &pods), Outcome::CannotStart);
}

#[test]
fn the_soak_is_one_pods_and_needs_a_list_of_them() {
    assert_eq!(Trial::begin().see(31, &[new(Ready, 1), new(Ready, 30)]), Outcome::Running);
    assert_eq!(Trial::begin().see(32, &[new(Ready, 1), new(Ready, 30)]), Outcome::Healthy);
    assert_eq!(
        Trial { is_listed: false, ..Trial::begin() }.see(99, &vec![new(Ready, 1); 3]),
        Outcome::Running
    );
}

#[test]
fn a_pod_whose_clock_is_ahead_soaks_from_when_the_pods_last_moved() {
    let mut trial = Trial { pods_moved: Some(5), ..Trial::begin() };
    let outcomes = [35, 36]
        .map(|second| trial.see(second, &[Vitals { is_ahead: true, ..new(Ready, second) }]));
    assert_eq!(outcomes, [Outcome::Running, Outcome::Healthy]);
}

#[test]
fn two_crashes_at_the_start_stop_the_spread_and_are_no_verdict() {
    let mut trial = Trial { available: 0, ..Trial::begin() };
    assert_eq!(trial.see(2, &[after(new(Crashed, 2), 2, 0)]), Outcome::Crashing);
    assert_eq!(trial.see(42, &[after(new(Ready, 12), 2, 0)]), Outcome::Crashing);
    assert_eq!(trial.see(43, &[after(new(Ready, 12), 2, 0)]), Outcome::Healthy);
}

#[test]
fn a_pod_that_crashed_late_has_to_outlast_the_grace_of_a_dead_node() {
    let (mut trial, pods) = (Trial::begin(), [after(new(Ready, 40), 2, 12)]);
    let outcomes = [71, 102, 103].map(|second| trial.see(second, &pods));
    assert_eq!(outcomes, [Outcome::Crashing, Outcome::Crashing, Outcome::Healthy]);
}

#[test]
fn a_pod_that_outlasts_a_crash_is_remembered_unless_its_node_was_dead() {
    let (stamp, release) = (None, Tag::default());
    let before = Revision { stamp, pins: "".into(), release, until: None, unproven: false };
    for (later, expected) in [(after(new(Crashed, 50), 2, 0), true), (new(CannotStart, 50), false)]
    {
        let mut trial = Trial::begin();
        trial.last.before = Some(before.clone().into());
        trial.see(35, &[new(Ready, 1), after(new(Crashed, 26), 1, 25)]);
        trial.see(55, &[later, looping(40)]);
        assert_eq!(trial.last.crash.map(|crash| crash.outlasted), Some(expected));
    }
}

#[test]
fn the_watch_begins_anew_once_all_pods_were_lost_and_not_while_others_serve() {
    let mut trial = Trial::begin();
    let mut end_after = |second, available, pod| {
        trial.available = available;
        trial.see(second, &[pod]);
        trial.last.ended
    };
    assert_eq!(end_after(32, 3, new(Ready, 1)), Some(at(32)));
    assert_eq!(end_after(80, 3, new(CannotStart, 70)), Some(at(32)));
    assert_eq!(end_after(90, 0, new(CannotStart, 70)), None);
    assert_eq!(end_after(900, 3, new(Ready, 890)), Some(at(900)));
}

#[test]
fn a_rollout_of_proven_values_does_not_end_before_a_pod_is_up() {
    let mut trial = Trial { available: 0, ..Trial::begin() };
    trial.last.soaked = true;
    assert_eq!(trial.see(20, &[new(CannotStart, 1)]), Outcome::CannotStart);
    assert_eq!(trial.see(700, &[new(Ready, 699), new(CannotStart, 1)]), Outcome::Healthy);
}

#[test]
fn a_crash_loop_fails_after_two_soaks_or_at_once_if_too_few_pods_are_ready() {
    let (mut trial, pods) = (Trial::begin(), [old(Ready, -900), looping(12)]);
    assert_eq!(
        [13, 72, 73].map(|second| trial.see(second, &pods)),
        [Outcome::Crashing, Outcome::Crashing, Outcome::Failed]
    );
    assert_eq!(Trial { available: 2, ..Trial::begin() }.see(13, &pods), Outcome::Failed);
}

#[test]
fn a_pod_that_never_turns_ready_fails_at_the_timeout_unless_the_old_ones_are_unready_too() {
    let pods = [old(Ready, -900), new(Unready, 1)];
    assert_eq!(
        [600, 601].map(|second| Trial::begin().see(second, &pods)),
        [Outcome::Running, Outcome::TimedOut]
    );
    assert_eq!(Trial::begin().see(601, &[old(Unready, 5), new(Unready, 1)]), Outcome::Running);
    let mut repair = Trial::begin();
    repair.last.repairs = repair.last.changes.clone();
    assert_eq!(repair.see(601, &[old(Unready, 5), new(Unready, 1)]), Outcome::TimedOut);
}

#[test]
fn a_crash_while_the_old_pods_are_down_too_is_no_verdict() {
    let mut trial = Trial { available: 0, ..Trial::begin() };
    for second in [13, 200] {
        assert_eq!(
            trial.see(second, &[after(old(Crashed, 10), 3, 0), looping(12)]),
            Outcome::Crashing
        );
    }
    let recovered = after(old(Ready, 210), 4, 0);
    assert_eq!(trial.see(220, &[recovered.clone(), looping(150)]), Outcome::Crashing);
    assert_eq!(trial.see(320, &[recovered, looping(310)]), Outcome::Failed);
}

#[test]
fn pods_that_are_down_on_an_earlier_unproven_value_only_delay_the_verdict() {
    let earlier = Vitals { created: at(-20), ..after(old(Crashed, 10), 3, 0) };
    for (since, expected) in [(None, Outcome::Crashing), (Some(at(-21)), Outcome::Failed)] {
        let (mut trial, pods) = (Trial::begin(), [earlier.clone(), looping(12)]);
        trial.last.since = since;
        assert_eq!([13, 613].map(|at| trial.see(at, &pods)), [Outcome::Crashing, expected]);
    }
}

#[test]
fn a_pod_that_was_sick_before_neither_blames_nor_disarms() {
    let sick = |pod| Vitals { place: Tag::of(["db-4"]), ..pod };
    let mut trial = Trial { available: 2, ..Trial::begin() };
    trial.last.sick = vec![Tag::of(["db-4"])];
    assert_eq!(trial.see(200, &[old(Ready, -900), sick(looping(12))]), Outcome::Crashing);
    assert_eq!(trial.see(201, &[sick(after(old(Crashed, 9), 9, 0)), looping(12)]), Outcome::Failed);
}

#[test]
fn a_pod_that_has_lasted_a_soak_beside_one_that_crashes_is_waited_for() {
    let had_false_starts = after(new(Ready, 1), 2, 0);
    for lasting in [new(Ready, 1), had_false_starts] {
        let mut trial = Trial { available: 2, ..Trial::begin() };
        let pods = [lasting, after(new(Crashed, 40), 3, 9)];
        assert_eq!([41, 61].map(|at| trial.see(at, &pods)), [Outcome::Crashing, Outcome::Healthy]);
    }
}

#[test]
fn a_pod_that_has_yet_to_outlast_its_own_last_run_is_not_waited_for() {
    let pods = [after(new(Ready, 101), 2, 45), after(new(Crashed, 140), 3, 45)];
    assert_eq!(Trial { available: 2, ..Trial::begin() }.see(141, &pods), Outcome::Failed);
}

#[test]
fn older_pods_can_end_a_failure_once_the_images_that_failed_are_gone() {
    let older = Vitals { has_stamp: true, ..old(Ready, -900) };
    let own = Trial::begin().last.images;
    for (images, expected) in [(own, Outcome::Failed), (Some(Tag::default()), Outcome::Healthy)] {
        let mut trial = Trial::begin();
        trial.last = Last { returns: true, outcome: Some(Outcome::Failed), images, ..trial.last };
        assert_eq!(trial.see(100, std::slice::from_ref(&older)), expected);
    }
}

#[test]
fn a_victim_recovers_after_two_soaks_and_twice_as_long_as_it_ever_lasted() {
    for (lasted, recovers) in [(0, 161), (50, 201)] {
        let mut trial = Trial { available: 0, ..Trial::begin() };
        assert_eq!(trial.see(90, &[after(new(Crashed, 90), 3, lasted)]), Outcome::Failed);
        let pods = [after(new(Ready, 100), 4, 0)];
        assert_eq!(
            [recovers - 1, recovers].map(|second| trial.see(second, &pods)),
            [Outcome::Failed, Outcome::Healthy]
        );
    }
}

#[test]
fn after_the_soak_there_is_no_way_back_and_one_late_crash_is_an_accident() {
    let mut trial = Trial::begin();
    let (stamp, pins, release, until, unproven) = Default::default();
    trial.last.before = Some(Box::new(Revision { stamp, pins, release, until, unproven }));
    assert_eq!((trial.see(32, &[new(Ready, 1)]), &trial.last.before), (Outcome::Healthy, &None));
    let mut sooner = Trial { last: trial.last.clone(), ..Trial::begin() };
    assert_eq!(sooner.see(121, &[after(new(Ready, 120), 1, 119)]), Outcome::Crashing);
    assert_eq!(trial.see(122, &[after(new(Ready, 121), 1, 120)]), Outcome::Healthy);
    assert_eq!(trial.see(252, &[after(new(Ready, 251), 2, 120)]), Outcome::Crashing);
    assert_eq!(trial.see(375, &[after(new(Crashed, 371), 3, 120)]), Outcome::Failed);
}

#[test]
fn a_crash_loop_whose_pods_are_taken_away_has_failed_and_one_crash_has_not() {
    for (crashes, expected) in [(1, Outcome::Running), (3, Outcome::Failed)] {
        let mut trial = Trial::begin();
        trial.see(13, &[old(Ready, -900), after(new(Crashed, 12), crashes, 0)]);
        assert_eq!(trial.see(14, &[old(Ready, -900)]), expected);
    }
}

#[test]
fn a_timeout_is_overturned_by_a_fresh_pod_that_hangs_too_and_not_by_false_starts() {
    for (pod, is_cleared) in [(new(Unready, 22), true), (after(new(Ready, 22), 2, 0), false)] {
        let mut trial = Trial::begin();
        let (went_back, outcome) = (Some(at(20)), Some(Outcome::TimedOut));
        trial.last = Last { rolled_back: true, went_back, outcome, ..trial.last };
        let retries = [321, 322].map(|second| {
            trial.see(second, &[Vitals { created: at(21), is_pinned: true, ..pod.clone() }]);
            trial.last.retry.is_some()
        });
        assert_eq!(retries, [false, is_cleared]);
    }
}

#[test]
fn a_fresh_pod_that_fails_on_the_old_config_clears_the_values_for_a_doubling_delay() {
    let fresh = |pod| Vitals { created: at(21), is_pinned: true, ..pod };
    let older = |pod| Vitals { created: at(-900), ..fresh(pod) };
    for (retries, pod, delay) in [
        (0, fresh(new(Ready, 22)), None),
        (0, older(after(new(Crashed, 22), 2, 0)), None),
        (0, older(looping(22)), Some(60)),
        (0, Vitals { is_pinned: false, ..fresh(looping(22)) }, None),
        (0, fresh(after(new(Ready, 22), 2, 0)), Some(60)),
        (1, fresh(after(new(Ready, 22), 2, 0)), None),
        (1, fresh(looping(22)), Some(120)),
    ] {
        let mut trial = Trial::begin();
        let (went_back, outcome) = (Some(at(20)), Some(Outcome::Failed));
        trial.last = Last { rolled_back: true, went_back, outcome, retries, ..trial.last };
        trial.see(30, &[pod]);
        assert_eq!(trial.last.retry, delay.map(|delay| at(30 + delay)));
        assert_eq!(trial.standing == Standing::Cleared, delay.is_some());
    }
}

fn alert(pod: Option<&str>, since: i64, is_firing: bool) -> Alert {
    Alert {
        name: "Errors".into(),
        pod: pod.map(Into::into),
        since: at(since),
        is_firing,
        ..Alert::default()
    }
}

/// A trial of the pod `new` beside the pod `old`, at each second with the alerts that are active then.
fn alerted(course: &[(i64, Option<&[Alert]>)]) -> Vec<(Outcome, bool)> {
    let pods = [
        Vitals { name: "old".into(), ..old(Ready, -900) },
        Vitals { name: "new".into(), ..new(Ready, 2) },
    ];
    let mut trial = Trial { has_alerts: true, ..Trial::begin() };
    let see = |(second, alerts): &(i64, Option<&[Alert]>)| {
        trial.alerts = alerts.map(Vec::from);
        (trial.see(*second, &pods), trial.last.soaked)
    };
    course.iter().map(see).collect()
}

#[test]
fn a_proof_waits_out_the_lag_and_without_an_answer_the_timeout() {
    let [open, proven] = [false, true].map(|soaked| (Outcome::Running, soaked));
    assert_eq!(alerted(&[(52, Some(&[])), (53, Some(&[]))]), [open, proven]);
    assert!(matches!(alerted(&[(632, None), (633, None)])[..], [(_, false), (_, true)]));

    let back = [(100, None), (110, Some(&[][..])), (160, Some(&[])), (161, Some(&[]))];
    assert!(matches!(alerted(&back)[..], [_, (_, false), (_, false), (_, true)]));

    let mut repair = Trial { has_alerts: true, ..Trial::begin() };
    repair.last.proves = false;
    repair.see(33, &[new(Ready, 2)]);
    assert!(repair.last.soaked);
}

#[test]
fn a_pending_alert_stops_the_spread_and_fails_the_trial_when_it_fires_or_has_lasted_two_soaks() {
    let [stopped, failed] = [Outcome::Crashing, Outcome::Failed].map(|it| (it, false));
    for pod in [Some("new"), None] {
        let [pending, firing] = [false, true].map(|is_firing| [alert(pod, 10, is_firing)]);
        let course = [(11, Some(&pending[..])), (69, Some(&pending)), (70, Some(&pending))];
        assert_eq!(alerted(&course), [stopped, stopped, failed]);
        assert_eq!(alerted(&[(30, Some(&firing))]), [failed]);
        // It comes and goes, and then Prometheus does.
        let again = [alert(pod, 65, false)];
        let course = [(11, Some(&pending[..])), (40, Some(&[])), (70, Some(&again)), (900, None)];
        assert_eq!(alerted(&course), [stopped, stopped, failed, failed]);
        let course = [(11, Some(&pending[..])), (20, Some(&[])), (70, Some(&[])), (71, Some(&[]))];
        assert_eq!(alerted(&course)[2..], [stopped, (Outcome::Running, true)]);
    }
}

#[test]
fn an_alert_that_is_older_than_the_trial_or_that_other_pods_have_does_not_count() {
    let shared = [alert(Some("new"), 10, true), alert(Some("old"), 10, true)];
    for alerts in [&[alert(None, -5, true)][..], &[alert(Some("old"), 10, true)], &shared] {
        assert_eq!(alerted(&[(53, Some(alerts))]), [(Outcome::Running, true)]);
    }
    // The new pod's is the first to come, and the last to go.
    let course = [(11, Some(&shared[..1])), (21, Some(&shared)), (75, Some(&shared[..1]))];
    assert_eq!(alerted(&course)[2], (Outcome::Running, true));
}

#[test]
fn no_alert_counts_against_a_rollout_that_has_ended() {
    let mut trial = Trial { has_alerts: true, alerts: Some(Vec::new()), ..Trial::begin() };
    assert_eq!(trial.see(53, &[new(Ready, 2)]), Outcome::Healthy);
    trial.alerts = Some(vec![alert(None, 60, true)]);
    assert_eq!(trial.see(90, &[new(Ready, 2)]), Outcome::Healthy);
}

#[test]
fn a_workload_that_says_it_is_complete_is_watched_until_a_check_finds_a_new_pod_ready() {
    for condition in [Condition::Starting, Unready] {
        let mut trial = Trial::begin();
        assert_eq!(trial.see(2, &[new(condition, 1)]), Outcome::Running);
        assert!(trial.need == Need::Watch);
        assert_eq!(trial.see(3, &[new(Ready, 2)]), Outcome::Running);
        assert!(trial.need == Need::None);
    }
}
