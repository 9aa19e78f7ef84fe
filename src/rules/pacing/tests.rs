use jiff::SignedDuration;

use super::*;
use crate::model::{
    config_change::{ConfigChange, MAX_READERS, Phase},
    digest::Hash,
    fixtures::{at, deployment, reduce},
    source::Written,
    tracking::Limits,
};

/// Workloads that play their part by hand, under the default limits.
struct Bench {
    log: ChangeLog,
    members: Members,
    limits: Limits,
    released: Vec<Tag>,
    halts: Vec<Halt>,
    now: i64,
}

/// From `shop/web`, or `web` in that namespace.
fn id(name: &str) -> WorkloadId {
    let (namespace, name) = name.split_once('/').unwrap_or(("shop", name));
    WorkloadId { namespace: namespace.into(), name: name.into(), ..reduce(&deployment(&[])).id }
}

fn value(key: &str, version: u64) -> NewValue {
    let id = Hash::of([key, &version.to_string()]);
    let written = Some(Written { version, second: None, manager: "helm".into() });
    NewValue {
        source: "secret/a".into(),
        key: key.into(),
        tag: None,
        id,
        shared: Some(id),
        replaces: None,
        written,
    }
}

impl Bench {
    /// Each is ready to take the first value of `x`.
    fn of(names: &str) -> Self {
        let (log, members, released, halts) = Default::default();
        let mut bench = Self { log, members, limits: Limits::default(), released, halts, now: 0 };
        bench.want(names, &[value("x", 1)]);
        bench
    }

    fn want(&mut self, names: &str, values: &[NewValue]) -> &mut Self {
        self.edit(names, |member| {
            member.pending = Some(Pending {
                since: at(0),
                values: values.into(),
                stage: Stage::Ready,
                fitness: Fitness::Sound,
                moves: true,
                is_released: false,
                repairs: Vec::new(),
                continues: Vec::new(),
                halted: Vec::new(),
            });
        })
    }

    fn edit(&mut self, names: &str, edit: impl Fn(&mut Member)) -> &mut Self {
        for name in names.split(' ') {
            edit(self.members.entry(id(name)).or_default());
        }
        self
    }

    fn pending(&mut self, names: &str, edit: impl Fn(&mut Pending)) -> &mut Self {
        self.edit(names, |member| edit(member.pending.as_mut().unwrap()))
    }

    fn end(&mut self, names: &str, outcome: Outcome) -> &mut Self {
        self.edit(names, |member| member.attempt.as_mut().unwrap().outcome = Some(outcome))
    }

    /// Starts those that may go, and returns their names.
    fn pass(&mut self) -> String {
        for (id, member) in &self.members {
            for value in member.pending.iter().flat_map(|pending| &pending.values) {
                self.log.open(&id.namespace, member.group.as_ref(), value, at(self.now));
            }
        }
        let members = self.members.clone();
        let found = schedule(
            &mut self.log,
            &members,
            &self.limits,
            |_, id| self.released.contains(&id),
            at(self.now),
        );
        self.halts.extend(found.halts);
        let mut started = Vec::new();
        for (id, verdict) in found.verdicts {
            let (member, Verdict::Go { canary }) = (self.members.get_mut(id).unwrap(), verdict)
            else {
                continue;
            };
            let pending = member.pending.take().unwrap();
            member.attempt = Some(Attempt {
                at: at(self.now),
                changes: pending.values.iter().map(|value| value.id).collect(),
                outcome: Some(Outcome::Running),
                proves: pending.proves(),
                canary,
                by_user: false,
                was_broken: pending.fitness == Fitness::Broken,
                repairs: pending.repairs,
                failure: None,
                is_stalled: false,
                is_cured: false,
                carried: Vec::new(),
            });
            started.push(id.name.to_string());
        }
        started.sort();
        started.join(" ")
    }

    /// As a new leader would, with the records that have changed.
    fn restart(&mut self) {
        let stored = std::mem::take(&mut self.log).take_changed();
        self.log.load(stored, |_| true);
    }

    fn phase(&self) -> Phase {
        self.log.objects().last().unwrap().status.phase
    }

    /// `a` and `b` have failed on `x`, and `c` to `f` wait.
    fn halted() -> Self {
        let mut bench = Self::of("a b c d e f");
        assert_eq!(bench.pass(), "a b");
        assert_eq!(
            (bench.end("a b", Outcome::Failed).pass(), bench.phase()),
            (String::new(), Phase::Halted)
        );
        bench
    }
}

#[test]
fn a_change_is_proven_by_two_and_then_doubles_up_to_its_namespaces_share() {
    let names: Vec<String> = (10..50).map(|n| n.to_string()).collect();
    let (mut bench, mut sizes) = (Bench::of(&names.join(" ")), Vec::new());
    while let started = bench.pass()
        && !started.is_empty()
    {
        assert_eq!(bench.pass(), "");
        sizes.push(started.split(' ').count());
        bench.end(&started, Outcome::Healthy);
    }
    assert_eq!((sizes, bench.phase()), (vec![2, 2, 4, 8, 8, 8, 8], Phase::Complete));
}

#[test]
fn nobody_starts_before_every_reader_in_its_namespace_or_group_has_reported_the_change() {
    let mut bench = Bench::of("a prod/b other/c released");
    bench.edit("prod/b late", |member| member.group = Some("all".into()));
    bench.pending("released", |pending| pending.is_released = true);
    bench.edit("late", |member| member.unreported = vec!["secret/a".into()]);
    assert_eq!(bench.pass(), "c released");

    bench.edit("late", |member| member.unreported = vec!["secret/unrelated".into()]);
    assert_eq!(bench.pass(), "a b");
}

#[test]
fn one_healthy_canary_does_not_prove_what_broke_the_other() {
    let mut bench = Bench::of("a b c d e");
    bench.pass();
    assert_eq!(bench.end("a", Outcome::Healthy).end("b", Outcome::Failed).pass(), "c");
    assert_eq!(
        (bench.end("c", Outcome::TimedOut).pass(), bench.phase()),
        (String::new(), Phase::Halted)
    );
}

#[test]
fn late_failures_halt_a_change_that_was_proven() {
    let mut bench = Bench::of("a b c d e f");
    bench.pass();
    assert_eq!(bench.end("a b", Outcome::Healthy).pass(), "c d");
    assert_eq!(
        (bench.end("a b", Outcome::Failed).end("c d", Outcome::Healthy).pass(), bench.phase()),
        (String::new(), Phase::Halted)
    );
}

#[test]
fn a_halt_outlasts_its_victims_and_a_restart_and_holds_other_keys_behind_it() {
    let mut bench = Bench::halted();
    bench.members.retain(|id, _| id.name.as_str() > "b");
    assert_eq!(bench.want("c d", &[value("x", 1), value("y", 2)]).pass(), "");
    bench.log.note_announced(&bench.halts[0].record);
    bench.restart();
    assert_eq!(bench.pass(), "");
    assert_eq!(bench.halts.iter().map(|halt| halt.has_ended).collect::<Vec<_>>(), [false]);
}

#[test]
fn a_new_leader_announces_a_halt_or_its_end_that_the_last_did_not_and_only_once() {
    let mut bench = Bench::halted();
    bench.restart();
    bench.pass();
    bench.pass();
    bench.released = vec![value("x", 1).id];
    bench.pass();
    // The halt's notification arrives while that of its end still waits.
    bench.log.note_announced(&bench.halts[1].record);
    bench.restart();
    bench.pass();
    let ends: Vec<_> = bench.halts.iter().map(|halt| halt.has_ended).collect();
    assert_eq!(ends, [false, false, true, true]);
}

#[test]
fn a_stored_halt_that_is_read_late_joins_the_record_that_was_opened_meanwhile() {
    let mut bench = Bench::halted();
    let stored = std::mem::take(&mut bench.log).take_changed();
    bench.members.retain(|id, _| id.name.as_str() > "b");
    bench.want("g", &[value("y", 2)]).pending("c d e f", |pending| pending.stage = Stage::Settling);
    assert_eq!(bench.pass(), "g");
    bench.log.take_changed();

    bench.log.load(stored, |_| true);
    assert_eq!(bench.pending("c d e f", |pending| pending.stage = Stage::Ready).pass(), "");
    let records: Vec<_> = bench.log.objects().map(|record| record.status.phase).collect();
    assert_eq!(records, [Phase::Halted, Phase::Canary]);
    assert_eq!(bench.log.injuries().len(), 2);
    assert!(bench.log.take_changed().iter().any(|record| record.spec.keys == ["y"]));
}

#[test]
fn a_record_that_is_restored_without_its_status_is_left_as_it_is_until_it_expires() {
    let mut bench = Bench::halted();
    let mut stored = bench.log.take_changed();
    let spec = serde_json::json!({"source": "secret/a", "keys": ["x"], "time": at(0)});
    let bare = serde_json::json!({"metadata": {"namespace": "shop", "name": "old"}, "spec": spec});
    stored.push(serde_json::from_value(bare).unwrap());
    bench.log.add_unknown(stored);

    assert_eq!((bench.pass(), bench.log.objects().count()), (String::new(), 2));
    assert!(bench.log.take_changed().is_empty() && bench.log.take_expired(at(60)).is_empty());
    let expired = bench.log.take_expired(at(31 * 24 * 3600));
    assert_eq!(expired.iter().map(|record| &*record.name).collect::<Vec<_>>(), ["old"]);
}

#[test]
fn without_a_record_a_halt_is_taken_from_the_statuses() {
    let mut bench = Bench::of("c d");
    assert_eq!(bench.pending("c", |pending| pending.halted = vec![value("x", 1).id]).pass(), "");
    assert_eq!((bench.phase(), bench.halts.len()), (Phase::Halted, 0));
}

#[test]
fn a_release_ends_the_halt_of_its_own_value_alone() {
    let mut bench = Bench::halted();
    bench.released = vec![value("y", 2).id];
    assert_eq!(bench.pass(), "");
    bench.released = vec![value("x", 1).id];
    assert_eq!(bench.pass(), "c d e f");
    assert!(
        bench.halts[1].has_ended && bench.log.take_changed()[0].status.interventions.len() == 1
    );
}

#[test]
fn a_halt_ends_when_all_its_victims_have_recovered() {
    let mut bench = Bench::halted();
    bench.edit("a", |member| member.recovering = Some((vec![value("x", 1).id], at(100))));
    bench.edit("b", |member| member.recovering = Some((vec![value("x", 1).id], at(300))));
    bench.end("a b", Outcome::Healthy).now = 299;
    assert_eq!(bench.pass(), "");
    bench.now = 300;
    assert_eq!(bench.pass(), "c d");
}

#[test]
fn the_next_value_goes_to_the_victims_alone_until_one_is_cured() {
    let mut bench = Bench::halted();
    for (version, outcome, next) in [(2, Outcome::Failed, ""), (3, Outcome::Healthy, "c d")] {
        bench.want("a b c d e f", &[value("x", version)]).pending("a b", |pending| {
            pending.repairs = vec![value("x", version).id];
            pending.fitness = Fitness::Broken;
        });
        assert_eq!([bench.pass(), bench.pass()], ["a b", ""]);
        assert_eq!(bench.end("a b", outcome).pass(), next);
    }
}

#[test]
fn canaries_are_the_sound_then_those_short_of_pods_and_never_the_broken() {
    let mut bench = Bench::of("a b c d");
    bench
        .pending("a", |pending| pending.fitness = Fitness::Broken)
        .pending("b c", |pending| pending.fitness = Fitness::Short);
    assert_eq!(bench.pass(), "b d");
    assert_eq!(
        Bench::of("a b c").pending("a b c", |pending| pending.fitness = Fitness::Broken).pass(),
        "a b c"
    );
}

#[test]
fn a_wave_starts_when_the_lower_ones_have_succeeded() {
    for (outcome, next) in [(Outcome::Running, ""), (Outcome::Failed, ""), (Outcome::Healthy, "a")]
    {
        let mut bench = Bench::of("a b c");
        assert_eq!(bench.edit("c", |member| member.wave = -1).pass(), "c");
        assert_eq!(bench.end("c", outcome).pass(), next);
    }
}

#[test]
fn namespaces_share_canaries_and_halts_only_in_a_group() {
    let names = "one/a two/b three/c";
    assert_eq!(Bench::of(names).pass(), "a b c");
    let mut bench = Bench::of(names);
    assert_eq!(bench.edit(names, |member| member.group = Some("all".into())).pass(), "a c");
    assert_eq!(bench.end("one/a three/c", Outcome::Failed).pass(), "");
    assert!(bench.log.objects().all(|object| object.status.phase == Phase::Halted));
}

#[test]
fn stalled_rollouts_count_against_their_own_namespace_alone() {
    let mut bench = Bench::of("a b c d e");
    bench.limits = Limits { max_rollouts: 5, canaries: 0, ..Limits::default() };
    assert_eq!(bench.pass(), "a b c d");
    assert_eq!(bench.want("other/x other/y", &[value("x", 1)]).pass(), "x");
    assert_eq!(
        bench.edit("a b c d", |member| member.attempt.as_mut().unwrap().is_stalled = true).pass(),
        "y"
    );
}

#[test]
fn those_under_one_budget_go_one_after_another() {
    let mut bench = Bench::of("a b other/c");
    assert_eq!(
        bench.edit("a b other/c", |member| member.budgets = vec!["db".into()]).pass(),
        "a c"
    );
}

#[test]
fn a_records_size_and_writes_do_not_grow_with_its_readers() {
    let writes = |readers: usize| {
        let names: Vec<String> = (0..readers).map(|n| format!("w{n:04}")).collect();
        let (mut bench, mut writes) = (Bench::of(&names.join(" ")), Vec::<ConfigChange>::new());
        while let started = bench.pass()
            && !started.is_empty()
        {
            writes.extend(bench.log.take_changed());
            bench.end(&started, Outcome::Healthy);
        }
        writes.extend(bench.log.take_changed());
        let last = &writes.last().unwrap().status;
        assert_eq!((last.counts.succeeded, last.readers.len()), (readers, MAX_READERS));
        writes.len()
    };
    assert_eq!(writes(30), writes(300));
}

#[test]
fn the_last_ten_records_are_kept_for_thirty_days_and_a_halt_while_it_is_in_force() {
    let mut bench = Bench::halted();
    for version in 2..14 {
        assert_eq!(bench.want("z", &[value("y", version)]).pass(), "z");
        bench.end("z", Outcome::Healthy).pass();
    }
    assert_eq!(bench.log.take_expired(at(0)).len(), 2);
    assert_eq!(bench.log.take_expired(at(0) + SignedDuration::from_hours(31 * 24)).len(), 10);
    assert_eq!(bench.phase(), Phase::Halted);
}

#[test]
fn a_cure_clears_the_value_that_came_with_the_bad_one() {
    let mut bench = Bench::of("a b c");
    assert_eq!(bench.want("a b c", &[value("x", 1), value("y", 1)]).pass(), "a b");
    assert_eq!(bench.end("a b", Outcome::Failed).pass(), "");
    bench.members.remove(&id("b"));
    bench.now = 100;
    bench.want("a", &[value("x", 2)]).want("c", &[value("x", 2), value("y", 1)]);
    assert_eq!(bench.pending("a", |pending| pending.repairs = vec![value("x", 2).id]).pass(), "a");
    assert_eq!(bench.end("a", Outcome::Healthy).pass(), "c");
}

#[test]
fn a_failure_with_a_value_that_is_known_to_be_bad_blames_no_other() {
    let mut bench = Bench::halted();
    bench.released = vec![value("x", 1).id];
    assert_eq!(bench.want("c d", &[value("x", 1), value("y", 2)]).pass(), "c d e f");
    assert_eq!(bench.end("c d", Outcome::Failed).want("z", &[value("y", 2)]).pass(), "z");
}

#[test]
fn a_victim_stays_one_while_bad_values_overtake_its_repairs() {
    let mut bench = Bench::halted();
    for version in 2..5 {
        let next = [value("x", version)];
        bench.now += 1;
        bench
            .want("a b c d e f", &next)
            .pending("a b", |pending| pending.repairs = vec![next[0].id]);
        assert_eq!([bench.pass(), bench.pass()], ["a b", ""]);
        assert_eq!(bench.log.injuries().len(), 2, "at version {version}");
    }
    bench.end("a b", Outcome::Healthy).pass();
    assert_eq!(bench.log.injuries().len(), 0);
}
