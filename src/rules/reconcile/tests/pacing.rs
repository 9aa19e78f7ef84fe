//! One workload's side of pacing, and of acting in place.

use serde_json::json;

use super::{
    ROLLOUT,
    rig::{A, Rig},
};
use crate::{
    model::{
        change::{
            brake::{Brakes, Entry},
            ledger::Stored,
            status::{Action, Outcome, WaitReason},
        },
        fixtures::{at, deployment, reduce, tracking, with_annotations},
        notice::Reason,
        workload::vitals::{Condition, Role, Vitals},
    },
    rules::{
        admission::Applied,
        pacing::Answer,
        reconcile::{Motive, Purpose},
        reload::{Mode, Progress},
    },
};

const HOUR: i64 = 3600;

fn holds(reason: WaitReason) -> Option<Purpose> {
    Some(Purpose::Wait(reason))
}

fn outcome(rig: &Rig) -> Option<Outcome> {
    rig.status().last.unwrap().outcome
}

#[test]
fn pods_that_cannot_be_found_are_not_looked_for_for_ever() {
    let mut rig = Rig::paced();
    rig.set(A, "x=2").settle(0);
    rig.holdings = None;
    rig.healthy(true).settle(30);
    rig.settle(100);
    assert_eq!(outcome(&rig), Some(Outcome::Healthy));
    assert!(rig.step(200).is_none() && rig.last.pod_check.is_none());
}

#[test]
fn a_replica_set_has_a_soak_to_make_an_extra_pod_however_late_one_is_set_aside() {
    let is_under_way = |rig: &Rig| rig.status().first_pod.is_some_and(|it| it.is_under_way());
    let mut rig = Rig::paced();
    rig.object["spec"]["strategy"] =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}});
    rig.answer = Answer::Go { canary: true, first_pod: true };
    let old = Vitals {
        has_stamp: true,
        is_stale: true,
        condition: Condition::Ready,
        ..Vitals::default()
    };
    rig.pods = vec![old.clone()];
    assert_eq!(rig.set(A, "x=2").settle(0), Some(Purpose::FirstPod));

    rig.pods = vec![Vitals { role: Role::Aside, ..old }];
    rig.healthy(false).settle(100);
    assert!(is_under_way(&rig));
    rig.step(130);
    assert!(!is_under_way(&rig));
}

#[test]
fn a_trial_covers_later_writes_only_while_it_is_under_way() {
    let covers = |rig: &Rig| rig.last.member.trial.as_ref().unwrap().version == u64::MAX;
    let mut rig = Rig::paced();
    rig.set(A, "x=2").settle(0);
    rig.step(21);
    assert!(covers(&rig));
    rig.holdings = None;
    rig.healthy(true).settle(30);
    rig.settle(100);
    rig.step(200);
    assert!(!covers(&rig));
}

/// One new pod, which crashed for the third time at this second.
fn crashed_at(second: i64) -> Vec<Vitals> {
    let (since, condition) = (at(second), Condition::Crashed);
    let (started, last_run) = (Some(since), Some((since, Default::default())));
    vec![Vitals {
        has_stamp: true,
        condition,
        crashes: 3,
        since,
        started,
        last_run,
        ..Vitals::default()
    }]
}

/// Its rollout began at second 20, and failed.
fn broken() -> Rig {
    let mut rig = Rig::paced();
    rig.set(A, "x=bad").settle(0);
    rig.pods = crashed_at(21);
    rig.step(25);
    assert_eq!(
        (outcome(&rig), rig.reasons()),
        (Some(Outcome::Failed), vec![Reason::RolledOut, Reason::RolloutFailed])
    );
    rig
}

#[test]
fn a_rollout_whose_pods_all_got_the_keys_next_value_fails_on_that_value() {
    let mut rig = Rig::paced();
    rig.set(A, "x=2").settle(0);
    let first = rig.status().last.unwrap().changes;

    let holdings = rig.holdings.as_mut().unwrap();
    (holdings.fresh, holdings.outdated) = (holdings.pods, 0);
    rig.pods = crashed_at(22);
    assert_eq!(rig.set(A, "x=bad").step(21), Some(Purpose::Annotate));
    let trial = rig.last.member.trial.take().unwrap();
    rig.step(23);

    let last = rig.status().last.unwrap();
    assert_eq!((last.outcome, last.changes), (Some(Outcome::Failed), vec![trial.carried[0].id]));
    assert_ne!(trial.values, first);
}

#[test]
fn ten_changes_inside_min_interval_are_one_rollout_now_and_one_at_its_end() {
    let mut rig = Rig::adopted(&[A]);
    assert_eq!(rig.annotate("min-interval", "10m").set(A, "x=2").settle(0), ROLLOUT);
    let writes: Vec<_> = (1..10)
        .filter_map(|n| rig.set(A, &format!("x=v{n}")).settle(n * 50))
        .filter(|purpose| *purpose != Purpose::Annotate)
        .collect();
    assert_eq!(writes, [Purpose::Wait(WaitReason::MinInterval)]);
    assert_eq!(
        (rig.status().waiting.unwrap().until, rig.last.wake),
        (Some(at(620)), Some(at(620)))
    );
    assert_eq!(
        [rig.step(619), rig.step(620), rig.step(9999)],
        [None, ROLLOUT, Some(Purpose::Annotate)]
    );
}

#[test]
fn a_window_beats_max_wait_and_outlasts_a_crash() {
    let mut rig = Rig::adopted(&[A]);
    assert_eq!(
        rig.annotate("window", "Mon 02:00-03:00").set(A, "x=2").settle(0),
        holds(WaitReason::Window)
    );
    rig.notes = Default::default();
    assert_eq!([rig.settle(HOUR), rig.step(2 * HOUR)], [None, ROLLOUT]);
}

#[test]
fn a_bad_window_holds_and_says_why() {
    let mut rig = Rig::adopted(&[A]);
    assert_eq!(
        rig.annotate("window", "Mon 2-3").set(A, "x=2").settle(0),
        holds(WaitReason::BadSetting)
    );
    assert!(rig.status().waiting.unwrap().message.contains("\"2-3\" is not HH:MM-HH:MM"));
}

#[test]
fn notify_announces_each_new_value_once_and_a_release_rolls_once() {
    let mut rig = Rig::adopted(&[A]);
    rig.annotate("on-change", "Notify").set(A, "x=2").settle(0);
    rig.set(A, "x=3").settle(100);
    assert_eq!((rig.settle(200), rig.reasons()), (None, vec![Reason::ConfigChanged; 2]));

    let (key, since) = (
        Entry::ReleaseWorkload(&reduce(&rig.object).id).key(),
        rig.status().waiting.unwrap().since.to_string(),
    );
    rig.brakes = Brakes::parse([(key.as_str(), since.as_str())].into_iter());
    assert_eq!(
        [rig.step(300), rig.set(A, "x=4").settle(400)],
        [ROLLOUT, holds(WaitReason::Notify)]
    );
}

#[test]
fn a_certificate_about_to_expire_ends_a_window_and_only_alerts_under_a_hold() {
    for (setting, value, at_the_margin) in [("window", "Sun", ROLLOUT), ("hold", "true", None)] {
        let mut rig = Rig::adopted(&[A]);
        rig.expires = Some(at(30 * HOUR));
        rig.set(A, "tls.crt=old").settle(-100);
        rig.expires = Some(at(9000 * HOUR));
        rig.annotate(setting, value).set(A, "tls.crt=new").settle(0);
        assert_eq!((rig.last.wake, rig.last.warnings.len()), (Some(at(6 * HOUR)), 0));
        assert_eq!(rig.step(6 * HOUR), at_the_margin);
        assert_eq!(
            rig.last.warnings.iter().any(|notice| notice.reason == Reason::CertificateExpiring),
            at_the_margin.is_none()
        );
    }
}

#[test]
fn a_wait_for_a_turn_is_written_once() {
    let mut rig = Rig::paced();
    rig.answer = Answer::Wait(WaitReason::MaxRollouts, Vec::new());
    assert_eq!(
        [rig.set(A, "x=2").step(0), rig.step(10), rig.step(12), rig.step(500)],
        [None, None, holds(WaitReason::MaxRollouts), None]
    );
    assert_eq!(rig.status().waiting.unwrap().since, at(0));
}

#[test]
fn a_canary_must_stay_healthy_to_count() {
    let mut rig = Rig::paced();
    rig.answer = Answer::Go { canary: true, first_pod: false };
    rig.set(A, "x=2").settle(0);
    assert_eq!(
        [
            rig.healthy(true).step(21),
            rig.healthy(false).step(23),
            rig.healthy(true).step(24),
            rig.step(54)
        ],
        [None; 4]
    );
    assert_eq!((rig.step(55), outcome(&rig)), (Some(Purpose::Annotate), Some(Outcome::Healthy)));
}

#[test]
fn a_repair_skips_windows_and_intervals_but_not_a_hold() {
    let mut rig = broken();
    assert_eq!(rig.annotate("hold", "true").set(A, "x=1").settle(100), holds(WaitReason::Hold));
    rig.annotate("hold", "false").annotate("window", "Sun").annotate("min-interval", "1h");
    assert_eq!(rig.step(200), Some(Purpose::Act(Action::Rollout, Motive::Repair)));
    assert!(
        rig.last
            .member
            .pending
            .as_ref()
            .is_some_and(|pending| pending.is_urgent() && pending.proves())
    );
}

#[test]
fn a_repair_waits_a_second_for_quiet() {
    let mut rig = broken();
    assert_eq!(
        [rig.set(A, "x=1").step(100), rig.step(101)],
        [None, Some(Purpose::Act(Action::Rollout, Motive::Repair))]
    );
}

#[test]
fn an_apply_passes_a_closed_window_only_with_a_key_that_the_workload_fails_on() {
    for (data, waits) in [("x=bad y=1", true), ("x=good", false)] {
        let mut rig = broken();
        rig.annotate("window", "Sun").set(A, data);
        let live = reduce(&with_annotations(rig.object.clone(), &rig.annotations));
        let (config, settings) = (rig.config(&rig.data).unwrap(), tracking(&live).settings);
        let obstacle =
            Applied::find(&live, &config).unwrap().obstacle(&settings, &rig.brakes, &[], at(100));
        assert_eq!(obstacle.is_some(), waits, "{data}");
    }
}

#[test]
fn a_change_to_another_key_is_no_repair_and_proves_nothing() {
    let mut rig = broken();
    assert_eq!(
        rig.annotate("window", "Sun").set(A, "x=bad y=1").settle(100),
        holds(WaitReason::Window)
    );
    assert!(!rig.last.member.pending.as_ref().unwrap().proves());
}

#[test]
fn a_slow_rollout_goes_on_while_it_makes_progress_and_is_then_said_not_to_start() {
    let mut rig = Rig::paced();
    rig.set(A, "x=2").settle(0);
    rig.notes.progressed = at(500);
    rig.step(1099);
    assert_eq!(outcome(&rig), Some(Outcome::Running));
    rig.step(1100);
    assert_eq!(outcome(&rig), Some(Outcome::CannotStart));
}

#[test]
fn a_canary_that_stops_reading_the_value_proves_nothing() {
    let mut rig = Rig::paced();
    rig.answer = Answer::Go { canary: true, first_pod: false };
    rig.set(A, "x=bad").set("configmap/good", "x=1").settle(0);
    rig.object = deployment(&["configmap/good"]);
    rig.healthy(true).settle(100);
    assert_eq!(outcome(&rig), Some(Outcome::Unproven));
}

#[test]
fn a_workload_that_rewrites_its_config_at_each_start_waits_twice_as_long_each_time() {
    let (mut rig, mut rollouts) = (Rig::paced(), Vec::new());
    rig.set(A, "x=0");
    for second in 0..400 {
        if rig.step(second) == ROLLOUT {
            rollouts.push(second);
            rig.healthy(true).set(A, &format!("x=at{second}"));
            rig.notes.pods_moved = at(second + 1);
        }
    }
    let gaps: Vec<i64> = rollouts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(gaps, [11, 11, 20, 40, 80, 160]);
    assert!(rig.reasons().contains(&Reason::RolloutLoop));
}

#[test]
fn notify_announces_a_source_that_never_rests_once_for_each_max_wait() {
    let mut rig = Rig::adopted(&[A]);
    rig.annotate("on-change", "notify");
    for second in 0..400 {
        rig.set(A, &format!("x=at{second}")).step(second);
    }
    assert_eq!(rig.reasons(), [Reason::ConfigChanged; 3]);
}

#[test]
fn neither_an_undo_nor_scaling_to_zero_clears_a_failure() {
    let mut undone = broken();
    undone.annotations.stamp = None;
    undone.pods =
        vec![Vitals { has_stamp: true, condition: Condition::Ready, ..Vitals::default() }];
    undone.healthy(true).settle(100);
    let mut scaled = broken();
    (scaled.object["spec"]["replicas"], scaled.object["status"]) = (json!(0), json!({}));
    scaled.settle(100);
    assert_eq!([outcome(&undone), outcome(&scaled)], [Some(Outcome::Failed); 2]);
}

#[test]
fn a_paused_workload_is_stamped_and_shown_as_stale_until_it_has_rolled() {
    let mut rig = Rig::paced();
    rig.object["spec"]["paused"] = json!(true);
    assert_eq!(
        [rig.set(A, "x=2").settle(0), rig.step(21)],
        [ROLLOUT, holds(WaitReason::CannotMove)]
    );
    assert_eq!(outcome(&rig), Some(Outcome::Blocked));
    rig.object["spec"]["paused"] = json!(false);
    rig.healthy(true).step(9999);
    assert_eq!((outcome(&rig), rig.status().waiting), (Some(Outcome::Running), None));
    rig.step(10_030);
    assert_eq!(outcome(&rig), Some(Outcome::Healthy));
}

/// Its eviction began at second 20.
fn evicting() -> Rig {
    let mut rig = Rig::paced();
    rig.policy.allow_reload = true;
    assert_eq!(
        rig.annotate("on-change", "evict").set(A, "x=2").settle(0),
        Some(Purpose::Act(Action::Evict, Motive::Change))
    );
    assert_eq!((rig.step(21), rig.last.step), (None, Some(Mode::Evict)));
    rig
}

#[test]
fn in_place_the_ledger_advances_last_and_the_stamp_never() {
    let mut rig = evicting();
    let config = rig.config(&rig.data).unwrap();
    let ledger = Stored::parse(rig.annotations.ledger.as_deref()).under(config.key_id).unwrap();
    assert_eq!(ledger.changes(&config).len(), 1);
    rig.progress = Some(Progress::Done { pods: 2, unverified: 0 });
    rig.step(22);
    assert_eq!(
        (rig.settle(100), rig.last.step, &rig.annotations.stamp, rig.reasons()),
        (None, None, &None, vec![Reason::Reloaded])
    );
}

#[test]
fn a_revert_in_the_middle_is_carried_to_the_pods_too() {
    let mut rig = evicting();
    assert!(matches!(rig.set(A, "x=1").settle(100), Some(Purpose::Act(Action::Evict, _))));
}

#[test]
fn what_cannot_be_done_in_place_rolls_with_the_reason() {
    let mut rig = evicting();
    rig.progress = Some(Progress::FallBack("no rights".into()));
    assert_eq!(rig.step(22), Some(Purpose::Act(Action::Rollout, Motive::Fallback)));
    assert!(
        rig.notices[0].message.ends_with("no rights")
            && rig.annotations.stamp.is_some()
            && rig.status().run.is_none()
    );
}

#[test]
fn a_status_remembers_a_halt_until_that_key_has_a_new_value() {
    let pending = |rig: &Rig| rig.last.member.pending.clone().unwrap();
    let mut rig = Rig::paced();
    rig.set(A, "x=bad").step(0);
    let bad = pending(&rig).values;
    rig.answer = Answer::Wait(WaitReason::Halted, bad.clone());
    rig.step(50);
    assert!(rig.status().waiting.unwrap().message.ends_with("restamp release -n shop configmap/a"));
    rig.set(A, "x=bad other=1").step(100);
    assert_eq!(pending(&rig).halted, [bad[0].id]);
    rig.set(A, "x=good other=1").step(150);
    assert_eq!(pending(&rig).halted, []);
}

#[test]
fn a_turn_that_was_given_to_a_broken_workload_lapses_when_it_turns_healthy() {
    let mut rig = Rig::paced();
    rig.healthy(false).set(A, "x=2").step(0);
    rig.decide(40);
    let turn = rig.notes.turn.clone().unwrap();
    assert!(turn.is_for(rig.last.member.pending.as_ref().unwrap(), &rig.policy.pacing));
    rig.healthy(true).decide(41);
    assert!(!turn.is_for(rig.last.member.pending.as_ref().unwrap(), &rig.policy.pacing));
}

#[test]
fn a_victim_takes_each_next_value_as_a_repair_until_it_has_soaked_on_one() {
    let mut rig = Rig::paced();
    rig.answer = Answer::Go { canary: true, first_pod: false };
    rig.set(A, "x=bad").settle(0);
    for round in 1..4 {
        // Its first pod still serves, and every other time the crashing one has just been deleted.
        rig.object["status"] = json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1});
        rig.pods = if round % 2 == 1 { crashed_at(round * 30) } else { Vec::new() };
        let purpose = rig.set(A, &format!("x=bad{round}")).settle(round * 30);
        assert_eq!(purpose, Some(Purpose::Act(Action::Rollout, Motive::Repair)), "round {round}");
    }
}

#[test]
fn among_too_many_values_to_name_the_fix_of_any_key_still_replaces_one() {
    const B: &str = "configmap/b";
    let data = |source: &str, value: &str| {
        Vec::from_iter((0..50).map(|key| format!("{}{key}={value}", &source[10..]))).join(" ")
    };
    let mut rig = Rig::adopted(&[A, B]);
    rig.annotations = Default::default();
    rig.set(A, &data(A, "old")).set(B, &data(B, "old"));
    assert_eq!(rig.step(0), Some(Purpose::Adopt));
    rig.annotate("hold", "true").set(A, &data(A, "new")).set(B, &data(B, "new")).step(100);
    let ids = |rig: &Rig| {
        let values = &rig.last.member.pending.as_ref().unwrap().values;
        Vec::from_iter(values.iter().map(|value| value.id))
    };
    let bad = ids(&rig);
    assert_eq!(bad.len(), 51);

    for source in [A, B] {
        for key in (0..50).step_by(7) {
            let fixed =
                data(source, "new").replacen(&format!("{key}=new"), &format!("{key}=fixed"), 1);
            rig.set(source, &fixed).decide(101);
            let present = ids(&rig);
            assert!(bad.iter().any(|id| !present.contains(id)), "{source} {key}");
        }
        rig.set(source, &data(source, "new"));
    }
}
