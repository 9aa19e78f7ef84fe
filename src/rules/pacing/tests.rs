use super::*;
use crate::model::{digest::Hash, fixtures::at, tracking::Limits};

const CHANGE: Tag = Hash([1; 6]);
const GO: Verdict = Verdict::Go { canary: false };
const GO_FIRST: Verdict = Verdict::Go { canary: true };
const CANARY: Verdict = Verdict::Wait(WaitReason::Canary, Some(CHANGE));
const HALTED: Verdict = Verdict::Wait(WaitReason::Halted, Some(CHANGE));
const FULL: Verdict = Verdict::Wait(WaitReason::MaxRollouts, None);

fn waiting(edit: impl FnOnce(&mut Candidate)) -> Member {
    let mut candidate = Candidate {
        since: at(0),
        changes: vec![CHANGE],
        proves: true,
        moves: true,
        is_urgent: false,
        halted_by: None,
    };
    edit(&mut candidate);
    Member { candidate: Some(candidate), ..Member::default() }
}

fn healthy() -> Member {
    waiting(|_| {})
}

fn unhealthy() -> Member {
    waiting(|candidate| candidate.proves = false)
}

fn tried(outcome: Outcome) -> Member {
    Member {
        attempt: Some(Attempt { at: at(0), changes: vec![CHANGE], outcome, proves: true }),
        ..Member::default()
    }
}

/// In the order of the members that wait.
fn verdicts(max_rollouts: usize, canaries: usize, members: &[Member]) -> Vec<Verdict> {
    let limits = Limits { max_rollouts, canaries, ..Limits::default() };
    let mut verdicts = schedule(members.iter().enumerate(), &limits, |_, _| false);
    verdicts.sort_by_key(|(at, _)| *at);
    verdicts.into_iter().map(|(_, verdict)| verdict).collect()
}

#[test]
fn healthy_consumers_are_the_canaries() {
    assert_eq!(
        verdicts(10, 2, &[unhealthy(), healthy(), healthy(), healthy()]),
        [CANARY, GO_FIRST, GO_FIRST, CANARY]
    );
}

#[test]
fn with_no_healthy_consumer_there_is_nothing_to_wait_for() {
    assert_eq!(verdicts(10, 1, &[unhealthy(), unhealthy()]), [GO, GO]);
}

#[test]
fn the_outcomes_so_far_decide_whether_a_change_goes_on() {
    use Outcome::*;
    for (outcomes, expected) in [
        (&[Running, Running][..], CANARY),
        (&[Failed, Running], CANARY),
        (&[Failed], GO_FIRST),
        (&[TimedOut, TimedOut], CANARY),
        (&[Unproven, Blocked, Stuck], GO_FIRST),
        (&[Failed, Failed], HALTED),
        (&[Failed, TimedOut], HALTED),
        (&[Failed, Healthy], GO),
        (&[Failed, Healthy, Healthy, Running], GO),
        (&[Failed, Failed, Healthy, Healthy, Healthy, Healthy, Running], HALTED),
    ] {
        let members: Vec<_> = outcomes.iter().copied().map(tried).chain([healthy()]).collect();
        assert_eq!(verdicts(10, 2, &members), [expected], "{outcomes:?}");
    }
}

#[test]
fn a_release_or_new_content_ends_a_halt() {
    let halted = [tried(Outcome::Failed), tried(Outcome::Failed), healthy()];
    assert_eq!(
        schedule(halted.iter().enumerate(), &Limits::default(), |_, change| change == CHANGE),
        [(2, GO)]
    );
    let fixed = waiting(|candidate| candidate.changes = vec![Hash([2; 6])]);
    assert_eq!(verdicts(10, 2, &[halted[0].clone(), halted[1].clone(), fixed]), [GO_FIRST]);
}

#[test]
fn repairs_pass_a_full_fleet_and_are_the_canaries_of_the_fix() {
    let repair = waiting(|candidate| candidate.is_urgent = true);
    assert_eq!(verdicts(1, 2, &[healthy(), repair.clone(), repair]), [CANARY, GO_FIRST, GO_FIRST]);
}

#[test]
fn one_that_was_let_go_holds_its_slot_and_one_that_cannot_move_needs_none() {
    let (starting, still) =
        (Member { is_starting: true, ..healthy() }, waiting(|candidate| candidate.moves = false));
    assert_eq!(verdicts(1, 0, &[starting, healthy(), still]), [FULL, GO]);
}

#[test]
fn slots_are_shared_between_namespaces() {
    let members =
        ["a", "a", "a", "b", "b", "c"].map(|name| Member { namespace: name.into(), ..healthy() });
    assert_eq!(verdicts(4, 0, &members), [GO, GO, FULL, GO, FULL, GO]);
}

#[test]
fn those_under_one_budget_go_one_after_another() {
    let members = ["a", "a", "b"].map(|name| Member {
        namespace: name.into(),
        budgets: vec!["db".into()],
        ..healthy()
    });
    assert_eq!(
        verdicts(10, 0, &members),
        [GO, Verdict::Wait(WaitReason::DisruptionBudget, None), GO]
    );
}

#[test]
fn what_another_namespace_claims_of_a_change_counts_for_nothing() {
    let forged = Member { namespace: "other".into(), ..tried(Outcome::Failed) };
    assert_eq!(verdicts(10, 2, &[forged.clone(), forged, healthy()]), [GO_FIRST]);
}

#[test]
fn a_halt_outlasts_its_canaries_until_one_consumer_is_healthy() {
    let halted = waiting(|candidate| candidate.halted_by = Some(CHANGE));
    assert_eq!(verdicts(10, 2, std::slice::from_ref(&halted)), [HALTED]);
    assert_eq!(verdicts(10, 2, &[tried(Outcome::Healthy), halted]), [GO]);
}
