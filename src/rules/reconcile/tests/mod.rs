mod pacing;
mod rig;

use serde_json::json;

use self::rig::{A, Rig};
use super::*;
use crate::model::{
    change::{
        ledger::Ledger,
        status::{Action, Status},
    },
    digest::Key,
    fixtures::{NAMESPACE, at, config, deployment},
    notice::Reason,
};

const ROLLOUT: Option<Purpose> = Some(Purpose::Act(Action::Rollout, Motive::Change));

#[test]
fn no_ledger_a_malformed_one_or_another_keys_is_adopted_without_a_stamp() {
    let mut foreign = config(&deployment(&[A]), &[(A, "x=0")]);
    foreign.key_id = Key::new(b"another").id(NAMESPACE);
    for ledger in [None, Some("{oops".into()), Some(Ledger::new(&foreign, None).encode())] {
        let mut rig = Rig::adopted(&[A]);
        rig.annotations.ledger = ledger;
        assert_eq!(
            (rig.step(0), rig.step(99), &rig.annotations.stamp),
            (Some(Purpose::Adopt), None, &None)
        );
    }
}

#[test]
fn a_burst_is_one_rollout_after_the_quiet_period() {
    let mut rig = Rig::adopted(&[A]);
    assert_eq!(rig.set(A, "x=2").step(0), None);
    assert_eq!(rig.set(A, "x=3").step(5), None);
    assert_eq!((rig.step(14), rig.last.wake), (None, Some(at(15))));
    assert_eq!(
        (rig.step(15), rig.step(99), rig.step(199)),
        (ROLLOUT, Some(Purpose::Annotate), None)
    );
    assert_eq!(rig.notices[0].message, "rolling out: configmap/a (key x) changed");
}

#[test]
fn a_change_that_is_reverted_in_time_costs_nothing() {
    let mut rig = Rig::adopted(&[A]);
    let before = rig.annotations.clone();
    assert_eq!([rig.set(A, "x=2").step(0), rig.set(A, "x=1").settle(5)], [None; 2]);
    assert_eq!(rig.annotations, before);
}

#[test]
fn an_optional_source_counts_when_it_comes_and_when_it_goes() {
    let mut rig = Rig::adopted(&["secret/b?"]);
    assert_eq!(rig.set("secret/b", "k=1").settle(0), ROLLOUT);
    assert_eq!(rig.delete("secret/b").settle(100), ROLLOUT);
}

#[test]
fn a_missing_source_holds_and_its_return_acts_only_if_it_differs() {
    for (returned, expected) in [("x=1", Some(Purpose::Annotate)), ("x=2", ROLLOUT)] {
        let mut rig = Rig::adopted(&[A]);
        assert_eq!(rig.delete(A).settle(0), Some(Purpose::Wait(WaitReason::MissingSource)));
        assert_eq!((rig.step(50), rig.reasons()), (None, vec![Reason::SourceMissing]));
        assert_eq!(rig.set(A, returned).settle(100), expected);
        assert_eq!(rig.status().waiting, None);
    }
}

/// The queue decides once to suspect, once to start the job, and once to confirm.
#[test]
fn deciding_again_before_the_write_gives_the_same_write() {
    for change in [|rig: &mut Rig| _ = rig.delete(A), |rig: &mut Rig| _ = rig.set(A, "x=2")] {
        let mut rig = Rig::adopted(&[A]);
        change(&mut rig);
        rig.step(0);
        assert!((0..3).all(|_| rig.decide(20).is_some()));
    }
}

#[test]
fn a_source_that_pods_were_waiting_for_only_updates_the_ledger() {
    let mut rig = Rig::adopted(&["secret/late"]);
    assert_eq!(
        (rig.set("secret/late", "k=1").settle(0), &rig.annotations.stamp),
        (Some(Purpose::Annotate), &None)
    );
    assert_eq!(rig.set("secret/late", "k=2").settle(100), ROLLOUT);
}

#[test]
fn a_new_choice_of_what_to_track_only_updates_the_ledger() {
    let mut rig = Rig::adopted(&[A]);
    assert_eq!(rig.annotate("ignore", A).settle(0), Some(Purpose::Annotate));
    assert_eq!(rig.set(A, "x=2").settle(100), None);
    assert_eq!(rig.annotate("ignore", "").settle(200), Some(Purpose::Annotate));
}

#[test]
fn opting_out_drops_the_ledger_and_keeps_the_stamp() {
    let mut rig = Rig::adopted(&[A]);
    rig.set(A, "x=2").settle(0);
    let stamp = rig.annotations.stamp.clone();
    assert_eq!(rig.annotate("enabled", "false").settle(100), Some(Purpose::Untrack));
    assert_eq!(rig.annotations, Annotations { stamp, ..Annotations::default() });
}

#[test]
fn a_newer_ledger_is_left_alone() {
    let mut rig = Rig::adopted(&[A]);
    rig.annotations.ledger = Some(json!({"v": 2}).to_string().into());
    assert_eq!(
        (rig.set(A, "x=2").settle(0), rig.last.warnings[0].reason),
        (None, Reason::NewerLedger)
    );
}

/// Released statuses look like this, and must open in every later release.
#[test]
fn a_released_status_opens_whole_and_is_written_back_the_same() {
    let expected = r#"{"v":1,"last":{"action":"rollout","at":"2026-01-05T00:00:20Z","cause":"configmap/a (key x)","stamp":"42ba762def28c476bf6ff6c54852ffdb","outcome":"running","changes":["4Gal9-EG"],"proves":true},"waiting":{"reason":"hold","message":"configmap/a (key x) changed, but restamp.dev/hold is set","since":"2026-01-05T00:01:40Z","until":"2026-02-01T00:00:00Z"}}"#;
    let status = Status::parse(Some(expected));
    assert_eq!(status.encode_over(None).as_deref(), Some(expected));

    let mut rig = Rig::paced();
    rig.set(A, "x=2").settle(0);
    rig.annotate("hold", "2026-02-01T00:00Z").set(A, "x=3").settle(100);
    let [released, written] = [status, rig.status()].map(|status| {
        let last = status.last.unwrap();
        (status.waiting, last.at, last.cause, last.stamp, last.outcome, last.changes)
    });
    assert_eq!(written, released);
}
