use serde_json::Value;

use super::*;
use crate::model::fixtures::{config, deployment, reduce, with_annotations};

const A: &str = "configmap/a";

fn object() -> Value {
    deployment(&[A])
}

fn present(data: &str) -> Config {
    config(&object(), &[(A, data)])
}

/// As a CREATE leaves them, plus a status.
fn annotations_of(data: &str) -> Annotations {
    let stamp = stamp_of(&present(data));
    Annotations {
        pins: None,
        ledger: Some(Ledger::new(&present(data), Some(&stamp)).encode()),
        stamp: Some(stamp),
        status: Some("live".into()),
    }
}

#[derive(Clone, Default)]
struct Write {
    own_user: bool,
    manager: Option<&'static str>,
    stamp_manager: Option<&'static str>,
    sent: Annotations,
    live: Option<Annotations>,
    template_changes: bool,
}

impl Write {
    /// A full replace, by a tool that knows nothing of restamp, of a workload that was given `x=1`.
    fn replace() -> Self {
        Self {
            manager: Some("kubectl-replace"),
            live: Some(annotations_of("x=1")),
            ..Self::default()
        }
    }

    fn admit(&self, present: Present) -> (Row, Answer) {
        let workload = |annotations: &Annotations| reduce(&with_annotations(object(), annotations));
        let (sent, live) = (workload(&self.sent), self.live.as_ref().map(workload));
        let request = Request {
            from_own_user: self.own_user,
            field_manager: self.manager,
            stamp_manager: self.stamp_manager,
            sent: &sent,
            live: live.as_ref(),
            template_changes: self.template_changes,
            is_apply: false,
            is_followed: false,
            now: crate::model::fixtures::at(0),
        };
        let row = Row::of(&request);
        (row, decide(row, &request, present))
    }

    fn ends_with(&self, data: &str) -> Annotations {
        self.admit(Present::Read(&present(data))).1.annotations
    }
}

fn is_current(annotations: &Annotations, data: &str) -> bool {
    let config = present(data);
    Stored::parse(annotations.ledger.as_deref())
        .under(config.key_id)
        .is_some_and(|ledger| ledger.changes(&config).is_empty())
}

#[test]
fn the_first_matching_row_wins() {
    let old = Write { sent: annotations_of("x=0"), manager: None, ..Write::replace() };
    let unstamped = |ledger: &Annotations| Write {
        sent: Annotations { stamp: None, ..ledger.clone() },
        ..old.clone()
    };
    for (write, expected) in [
        (Write { own_user: true, manager: Some("restamp"), ..old.clone() }, Row::Own),
        (Write { manager: Some("restamp"), ..old.clone() }, Row::Other),
        (Write { own_user: true, manager: Some("helm"), ..old.clone() }, Row::Other),
        (Write { manager: Some("Terraform"), live: None, ..old.clone() }, Row::Terraform),
        (Write { live: None, ..old.clone() }, Row::Restore),
        (Write::default(), Row::Create),
        (old.clone(), Row::Rollback),
        (
            Write { manager: Some("kubectl-rollout"), template_changes: true, ..old.clone() },
            Row::Rollback,
        ),
        (unstamped(&annotations_of("x=0")), Row::Rollback),
        (unstamped(&annotations_of("x=1")), Row::Other),
        (unstamped(&Annotations::default()), Row::Other),
        (Write { stamp_manager: Some("HashiCorp"), ..old.clone() }, Row::Other),
        (Write { template_changes: true, ..Write::replace() }, Row::TemplateChange),
    ] {
        assert_eq!(write.admit(Present::Unread).0, expected);
    }
}

#[test]
fn a_create_is_stamped_and_a_restore_keeps_its_stamp() {
    assert_eq!(
        Write::default().ends_with("x=1"),
        Annotations { status: None, ..annotations_of("x=1") }
    );
    let restored = Write { sent: annotations_of("x=0"), ..Write::default() }.ends_with("x=1");
    assert_eq!((&restored.stamp, &restored.status), (&annotations_of("x=0").stamp, &None));
    assert!(is_current(&restored, "x=1"));
}

#[test]
fn an_update_that_leaves_the_template_alone_ends_with_the_live_records() {
    for sent in [Annotations::default(), annotations_of("x=0")] {
        assert_eq!(Write { sent, ..Write::replace() }.ends_with("x=2"), annotations_of("x=1"));
    }
}

#[test]
fn a_template_change_moves_the_stamp_only_if_data_did() {
    let release = Write { template_changes: true, ..Write::replace() };
    assert_eq!(release.ends_with("x=1"), annotations_of("x=1"));
    let moved = release.ends_with("x=2");
    assert!(moved.stamp == annotations_of("x=2").stamp && is_current(&moved, "x=2"));
    assert_eq!(release.admit(Present::Unread).1.annotations, annotations_of("x=1"));
}

#[test]
fn a_rollback_keeps_its_stamp_gets_the_present_ledger_and_is_warned() {
    let undo = Write { sent: annotations_of("x=0"), manager: None, ..Write::replace() };
    let (_, answer) = undo.admit(Present::Read(&present("x=2")));
    assert!(
        answer.annotations.stamp == annotations_of("x=0").stamp
            && is_current(&answer.annotations, "x=2")
    );
    assert!(answer.warnings[0].contains("surviving pods keep the old"));
}

#[test]
fn opting_out_keeps_the_stamp() {
    let (_, answer) = Write::replace().admit(Present::Untracked(Untracked::OptedOut));
    assert_eq!(answer.annotations.stamp, annotations_of("x=1").stamp);
}

#[test]
fn a_newer_ledger_is_left_alone_with_a_warning() {
    let live = Annotations { ledger: Some(r#"{"v":9}"#.into()), ..annotations_of("x=1") };
    let write = Write { live: Some(live.clone()), template_changes: true, ..Write::replace() };
    let (_, answer) = write.admit(Present::Read(&present("x=2")));
    assert!(answer.annotations == live && answer.warnings[0].contains("format 9"));
}

#[test]
fn a_second_pass_through_the_webhook_changes_nothing() {
    let undo = Write { sent: annotations_of("x=0"), manager: None, ..Write::replace() };
    for write in [
        Write::default(),
        Write::replace(),
        Write { template_changes: true, ..Write::replace() },
        undo,
    ] {
        let once = write.ends_with("x=2");
        assert_eq!(Write { sent: once.clone(), ..write }.ends_with("x=2"), once);
    }
}
