use jiff::SignedDuration;

use super::*;
use crate::model::{
    change::{
        brake::{Brakes, Entry, Order},
        config_change::{ConfigChange, MAX_READERS, Phase},
    },
    digest::Hash,
    fixtures::{at, deployment, reduce},
    source::Written,
    workload::tracking::Limits,
};

/// Workloads that play their part by hand, under the default limits.
struct Bench {
    log: ChangeLog,
    members: Members,
    limits: Limits,
    brakes: Brakes,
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
        let (log, members, brakes, halts) = Default::default();
        let mut bench = Self { log, members, limits: Limits::default(), brakes, halts, now: 0 };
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
                is_cure: false,
                repairs: Vec::new(),
                continues: Vec::new(),
                halted: Vec::new(),
                first_pod: None,
                tried: Tried::Never,
                retries: Vec::new(),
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

    fn end(&mut self, names: &str, standing: Standing) -> &mut Self {
        self.edit(names, |member| {
            let trial = member.trial.as_mut().unwrap();
            (trial.standing, trial.slot) = (standing, Slot::Free);
        })
    }

    fn order(&mut self, order: Order, source: &str, version: u64) -> &mut Self {
        let (key, time) = (Entry::Source(order, "shop", source, version).key(), at(0).to_string());
        self.brakes = Brakes::parse([(key.as_str(), time.as_str())].into_iter());
        self
    }

    /// Starts those that may go, and returns their names.
    fn pass(&mut self) -> String {
        for (id, member) in &self.members {
            for value in member.pending.iter().flat_map(|pending| &pending.values) {
                self.log.open(&id.namespace, member.group.as_ref(), value, at(self.now));
            }
        }
        let members = self.members.clone();
        let found = schedule(&mut self.log, &members, &self.limits, &self.brakes, at(self.now));
        self.halts.extend(found.halts);
        let mut started = Vec::new();
        for (id, answer) in found.answers {
            let (member, Answer::Go { canary, .. }) = (self.members.get_mut(id).unwrap(), answer)
            else {
                continue;
            };
            let pending = member.pending.take().unwrap();
            let versions =
                pending.values.iter().filter_map(|value| Some(value.written.as_ref()?.version));
            member.trial = Some(Trial {
                at: at(self.now),
                version: versions.max().unwrap_or_default(),
                values: pending.values.iter().map(|value| value.id).collect(),
                images: Some(member.images),
                standing: Standing::Rolling,
                slot: Slot::Held,
                proves: pending.fitness.can_prove(),
                repairs: pending.repairs,
                canary: canary && pending.fitness.can_prove(),
                is_retry: false,
                failure: None,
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
        self.log.add_unknown(stored);
    }

    fn phase(&self) -> Phase {
        self.log.objects().last().unwrap().status.phase
    }

    /// `a` and `b` have failed on `x`, and `c` to `f` wait.
    fn halted() -> Self {
        let mut bench = Self::of("a b c d e f");
        assert_eq!(bench.pass(), "a b");
        assert_eq!(
            (bench.end("a b", Standing::Failed).pass(), bench.phase()),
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
        bench.end(&started, Standing::Succeeded);
    }
    assert_eq!((sizes, bench.phase()), (vec![2, 2, 4, 8, 8, 8, 8], Phase::Complete));
}

#[test]
fn a_canary_that_has_soaked_and_is_still_being_replaced_counts_against_the_ramp() {
    let mut bench = Bench::of("a b c d");
    bench.pass();
    assert_eq!(bench.end("a", Standing::Succeeded).end("b", Standing::Finishing).pass(), "c");
    assert_eq!(bench.end("b", Standing::Succeeded).pass(), "d");
}

#[test]
fn a_trial_that_covers_later_writes_tries_its_value_when_that_is_written_again() {
    let mut bench = Bench::of("a b");
    assert_eq!(bench.edit("b", |member| member.wave = 1).pass(), "a");
    bench.edit("a", |member| member.trial.as_mut().unwrap().version = u64::MAX);
    bench.want("b", &[value("x", 2)]).pending("b", |it| it.stage = Stage::Settling).pass();
    let again = NewValue { written: value("x", 3).written, ..value("x", 1) };
    assert_eq!(bench.want("b", &[again]).pass(), "");
    assert_eq!((&*bench.end("a", Standing::Failed).pass(), bench.phase()), ("", Phase::Halted));
}

#[test]
fn one_healthy_canary_does_not_prove_what_broke_the_other() {
    let mut bench = Bench::of("a b c d e");
    bench.pass();
    assert_eq!(bench.end("a", Standing::Succeeded).end("b", Standing::Failed).pass(), "c");
    assert_eq!(
        (bench.end("c", Standing::Failed).pass(), bench.phase()),
        (String::new(), Phase::Halted)
    );
}

#[test]
fn late_failures_halt_a_change_that_was_proven() {
    let mut bench = Bench::of("a b c d e f");
    bench.pass();
    assert_eq!(bench.end("a b", Standing::Succeeded).pass(), "c d");
    assert_eq!(
        (bench.end("a b", Standing::Failed).end("c d", Standing::Succeeded).pass(), bench.phase()),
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
    bench.order(Order::Release, "secret/a", 1);
    bench.pass();
    // The halt's notification arrives while that of its end still waits.
    bench.log.note_announced(&bench.halts[1].record);
    bench.restart();
    bench.pass();
    let ends: Vec<_> = bench.halts.iter().map(|halt| halt.has_ended).collect();
    assert_eq!(ends, [false, false, true, true]);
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
fn a_halt_that_only_statuses_know_of_becomes_a_record() {
    let mut bench = Bench::of("c d");
    assert_eq!(bench.pending("c", |pending| pending.halted = vec![value("x", 1).id]).pass(), "");
    assert_eq!((bench.phase(), bench.halts.len()), (Phase::Halted, 0));
}

#[test]
fn a_release_ends_the_halt_of_its_own_value_alone() {
    let mut bench = Bench::halted();
    bench.order(Order::Release, "secret/other", 9);
    assert_eq!(bench.pass(), "");
    bench.order(Order::Release, "secret/a", 1);
    assert_eq!(bench.pass(), "c d e f");
    assert!(
        bench.halts[1].has_ended && bench.log.take_changed()[0].status.interventions.len() == 1
    );
}

#[test]
fn a_halt_ends_when_all_its_victims_have_recovered_or_were_cleared() {
    let mut bench = Bench::halted();
    assert_eq!(bench.end("a", Standing::Succeeded).pass(), "");
    assert_eq!(bench.end("b", Standing::Succeeded).pass(), "c d");

    assert_eq!(Bench::halted().end("a b", Standing::Returned).pass(), "c d");
    let mut bench = Bench::halted();
    bench.end("a b", Standing::Cleared).pass();
    assert_ne!(bench.phase(), Phase::Halted);
}

#[test]
fn canaries_that_fail_on_the_old_config_too_keep_their_places_and_try_again() {
    let (mut bench, x) = (Bench::halted(), value("x", 1));
    assert_eq!(bench.end("a b", Standing::Cleared).pass(), "");
    bench.want("a b", std::slice::from_ref(&x)).pending("a b", |pending| {
        (pending.fitness, pending.continues) = (Fitness::Broken, vec![x.id]);
    });
    assert_eq!(bench.pass(), "a b");
    assert_eq!(bench.end("a b", Standing::Unclear).pass(), "");

    // One that stays down for reasons of its own does not keep the change from the rest.
    assert_eq!(bench.end("a", Standing::Succeeded).pass(), "c");
    assert_eq!(bench.end("c", Standing::Succeeded).pass(), "d e");
}

#[test]
fn the_victims_of_a_value_that_was_not_halted_are_no_canaries_for_another_key() {
    let (mut bench, victims) = (Bench::of("a b c d e f g h i j"), "i j");
    for names in ["a b", "c d", "e f g h"] {
        assert_eq!(bench.pass(), names);
        bench.end(names, Standing::Succeeded);
    }
    assert_eq!(bench.pass(), victims);
    bench.end(victims, Standing::Failed).pass();
    assert_eq!(bench.phase(), Phase::Complete);

    bench.want("a b c d e f g h i j", &[value("y", 2)]).pending(victims, |pending| {
        pending.stage = Stage::Gated(WaitReason::RolledBack, String::new());
    });
    for names in ["a b", "c d", "e f g h"] {
        assert_eq!(bench.pass(), names);
        bench.end(names, Standing::Succeeded);
    }
}

#[test]
fn a_status_does_not_carry_a_halt_to_a_later_write_of_the_same_value() {
    let (mut bench, x) = (Bench::halted(), value("x", 1));
    bench.log.open(&"shop".into(), None, &value("x", 2), at(0));
    let again = NewValue { written: value("x", 3).written, ..x.clone() };
    bench.edit("a b", |member| member.is_idle = true).want("c d e f", &[again]);
    assert_eq!(bench.pending("c d e f", |pending| pending.halted = vec![x.id]).pass(), "c d");
}

#[test]
fn the_next_value_goes_to_the_victims_alone_until_one_is_cured() {
    let mut bench = Bench::halted();
    for (version, standing, next) in [(2, Standing::Failed, ""), (3, Standing::Succeeded, "c d")] {
        bench.want("a b c d e f", &[value("x", version)]).pending("a b", |pending| {
            pending.repairs = vec![value("x", version).id];
            pending.fitness = Fitness::Broken;
        });
        assert_eq!([bench.pass(), bench.pass()], ["a b", ""]);
        assert_eq!(bench.end("a b", standing).pass(), next);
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
        bench.want("e", &[value("x", 1)]).pending("e", |it| it.fitness = Fitness::Down).pass(),
        "e"
    );
    assert_eq!(
        Bench::of("a b c").pending("a b c", |pending| pending.fitness = Fitness::Broken).pass(),
        "a b c"
    );
}

#[test]
fn a_wave_starts_when_the_lower_ones_have_succeeded() {
    for (standing, next) in
        [(Standing::Rolling, ""), (Standing::Failed, ""), (Standing::Succeeded, "a")]
    {
        let mut bench = Bench::of("a b c");
        assert_eq!(bench.edit("c", |member| member.wave = -1).pass(), "c");
        assert_eq!(bench.end("c", standing).pass(), next);
    }
}

#[test]
fn namespaces_share_canaries_and_halts_only_in_a_group() {
    let names = "one/a two/b three/c";
    assert_eq!(Bench::of(names).pass(), "a b c");
    let mut bench = Bench::of(names);
    assert_eq!(bench.edit(names, |member| member.group = Some("all".into())).pass(), "a c");
    assert_eq!(bench.end("one/a three/c", Standing::Failed).pass(), "");
    assert!(bench.log.objects().all(|object| object.status.phase == Phase::Halted));
}

#[test]
fn stalled_rollouts_count_against_their_own_namespace_alone() {
    let mut bench = Bench::of("a b c d e");
    bench.limits = Limits { max_rollouts: 5, canaries: 0, ..Limits::default() };
    assert_eq!(bench.pass(), "a b c d");
    assert_eq!(bench.want("other/x other/y", &[value("x", 1)]).pass(), "x");
    assert_eq!(
        bench.edit("a b c d", |member| member.trial.as_mut().unwrap().slot = Slot::Stalled).pass(),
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
            bench.end(&started, Standing::Succeeded);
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
        bench.end("z", Standing::Succeeded).pass();
    }
    assert_eq!(bench.log.take_expired(at(0)).len(), 2);
    assert_eq!(bench.log.take_expired(at(0) + SignedDuration::from_hours(31 * 24)).len(), 10);
    assert_eq!(bench.phase(), Phase::Halted);
}

/// `a` and `b` have failed on `x` and `y` together, and `c` waits.
fn halted_together() -> Bench {
    let mut bench = Bench::of("a b c");
    assert_eq!(bench.want("a b c", &[value("x", 1), value("y", 1)]).pass(), "a b");
    assert_eq!(bench.end("a b", Standing::Failed).pass(), "");
    bench
}

#[test]
fn a_value_that_came_with_the_bad_one_goes_on_once_a_victim_has_been_healthy_on_it() {
    let mut bench = halted_together();
    bench.members.remove(&id("b"));
    let next = [value("x", 2), value("y", 1)];
    bench
        .want("a c", &next)
        .pending("a", |it| it.repairs = next.iter().map(|value| value.id).collect());
    assert_eq!(bench.pass(), "a");
    assert_eq!(bench.end("a", Standing::Succeeded).pass(), "c");
}

#[test]
fn scaling_the_victims_away_and_changing_another_key_ends_no_halt() {
    let mut bench = halted_together();
    bench.want("a b", &[value("y", 2)]).want("c", &[value("x", 1), value("y", 2)]);
    bench.edit("a b", |member| member.is_idle = true).pending("a b", |pending| {
        (pending.moves, pending.repairs) = (false, vec![value("y", 2).id]);
    });
    assert_eq!(bench.pass(), "a b");
    assert_eq!(bench.end("a b", Standing::Unproven).pass(), "");
    assert_eq!(bench.log.objects().next().unwrap().status.phase, Phase::Halted);
}

#[test]
fn a_broken_workload_that_fails_again_blames_nothing() {
    let mut bench = Bench::of("a b");
    assert_eq!(bench.pending("a b", |pending| pending.fitness = Fitness::Down).pass(), "a b");
    assert_eq!(bench.end("a b", Standing::Failed).want("z", &[value("x", 1)]).pass(), "z");
}

#[test]
fn the_first_crash_stops_the_spread_and_halts_nothing() {
    let mut bench = Bench::of("a b c d e f");
    bench.pass();
    assert_eq!(bench.end("a b", Standing::Succeeded).pass(), "c d");
    assert_eq!(bench.end("c", Standing::Crashing).end("d", Standing::Succeeded).pass(), "");
    assert_eq!((bench.end("c", Standing::Succeeded).pass(), bench.halts.len()), ("e f".into(), 0));
}

#[test]
fn as_many_again_may_try_while_the_canaries_cannot_start() {
    let mut bench = Bench::of("a b c d e f");
    bench.pass();
    assert_eq!(bench.end("a b", Standing::CannotStart).pass(), "c d");
    assert_eq!(
        (bench.end("c d", Standing::CannotStart).pass(), bench.phase()),
        (String::new(), Phase::Canary)
    );
}

#[test]
fn a_proof_holds_for_its_images_and_watching_a_pod_holds_no_slot() {
    let mut bench = Bench::of("a b c d e f");
    bench.edit("c d e f", |member| member.images = Hash::of(["other"])).pass();
    assert_eq!(bench.end("a b", Standing::Succeeded).pass(), "c d");
    assert_eq!(bench.end("c d", Standing::Soaking).pass(), "");
    assert_eq!(
        (bench.end("c d", Standing::Failed).pass(), bench.phase()),
        (String::new(), Phase::Halted)
    );

    let mut bench = Bench::of("a b c d e f g h");
    bench.pass();
    assert_eq!(bench.end("a b", Standing::Succeeded).pass(), "c d");
    assert_eq!(bench.end("c d", Standing::Soaking).pass(), "e f g h");
}

#[test]
fn a_value_that_is_written_again_is_tried_again_in_a_group_too() {
    let names = "one/a two/b three/c";
    let mut bench = Bench::of(names);
    bench.edit(names, |member| member.group = Some("all".into()));
    let again = NewValue { written: value("x", 3).written, ..value("x", 1) };
    for next in [value("x", 2), again] {
        let canaries =
            bench.pass().replace('a', "one/a").replace('b', "two/b").replace('c', "three/c");
        bench.end(&canaries, Standing::Succeeded).pass();
        bench.end(names, Standing::Succeeded).pass();
        bench.want(names, &[next]).now += 100;
    }
    assert_eq!(bench.pass().split(' ').count(), 2);
}

#[test]
fn a_wave_waits_for_a_lower_reader_that_has_no_pod_on_the_value_unless_it_has_no_replicas() {
    let mut bench = Bench::of("a b");
    bench.edit("b", |member| member.wave = -1).pending("b", |pending| pending.moves = false);
    assert_eq!(bench.pass(), "b");
    assert_eq!(bench.end("b", Standing::Absent).pass(), "");

    let mut bench = Bench::of("a b");
    bench.edit("b", |member| (member.wave, member.is_idle) = (-1, true));
    assert_eq!(bench.pending("b", |pending| pending.moves = false).pass(), "a");
    assert_eq!(bench.end("a", Standing::Succeeded).pass(), "b");
}

#[test]
fn a_release_covers_what_was_written_up_to_it_and_a_rollback_halts_one_write() {
    let mut bench = Bench::of("a b c");
    assert_eq!(bench.order(Order::Release, "secret/a", 1).pass(), "a b c");
    assert_eq!(
        bench.end("a b c", Standing::Succeeded).want("a b c", &[value("x", 2)]).pass(),
        "a b"
    );

    bench.order(Order::Halt, "secret/a", 2).end("a b", Standing::Succeeded);
    assert_eq!((bench.pass(), bench.phase()), (String::new(), Phase::Halted));
    assert_eq!(bench.want("a b c", &[value("x", 3)]).pass(), "a b");
}

#[test]
fn a_halt_outlasts_an_earlier_value_from_a_stale_list_unless_etcd_was_restored() {
    let mut bench = Bench::of("a b c");
    assert_eq!(bench.want("a b c", &[value("x", 3)]).pass(), "a b");
    bench.end("a b", Standing::Failed).now = 100;
    bench
        .want("c", &[value("x", 2)])
        .pending("c", |pending| pending.stage = Stage::Settling)
        .pass();
    assert_eq!(bench.want("c", &[value("x", 3)]).pass(), "");
    assert_eq!(bench.log.objects().next().unwrap().status.phase, Phase::Halted);

    bench.log.rewind("shop", "secret/a", 2);
    assert_eq!(
        (bench.want("c", &[value("x", 2)]).pass(), bench.phase()),
        ("c".into(), Phase::Waiting)
    );
}

#[test]
fn rollbacks_take_slots_and_go_first() {
    let mut bench = Bench::of("a b c");
    bench.limits.max_rollouts = 1;
    assert_eq!(bench.want("b c", &[]).pass(), "b");
    assert_eq!([bench.pass(), bench.end("b", Standing::Failed).pass()], ["", "c"]);
}

#[test]
fn a_canary_that_shows_nothing_keeps_its_place_for_the_timeout() {
    for has_vanished in [false, true] {
        let mut bench = Bench::of("a b c d");
        assert_eq!([bench.pass(), bench.pass()], ["a b", ""]);
        // A failure of either would not count against the value.
        bench.edit("a b", |member| member.trial.as_mut().unwrap().proves = false);
        bench
            .end("a b", Standing::Failed)
            .members
            .retain(|id, _| !has_vanished || id.name > "b".into());
        assert_eq!(bench.pass(), "");
        bench.now += bench.limits.timeout.as_secs();
        assert_eq!(bench.pass(), "c d");
    }
}

#[test]
fn a_canary_that_is_scaled_to_zero_gives_up_its_place() {
    let mut bench = Bench::of("a b c d");
    assert_eq!([bench.pass(), bench.pass()], ["a b", ""]);
    assert_eq!(bench.edit("a", |it| it.is_idle = true).end("a", Standing::Unproven).pass(), "c");
}

#[test]
fn readers_that_wait_only_for_each_other_go_on_but_not_past_a_canary_that_is_held() {
    let (x, y) = (value("x", 1), value("y", 2));
    let mut bench = Bench::of("a b");
    bench.limits.canaries = 1;
    bench.want("a b", &[x.clone(), y.clone()]).pending("a", |it| it.continues = vec![x.id]);
    let held = Stage::Gated(WaitReason::Hold, String::new());
    bench.pending("b", |it| (it.continues, it.stage) = (vec![y.id], held.clone()));
    assert_eq!(bench.pass(), "");
    assert_eq!(bench.pending("b", |it| it.stage = Stage::Ready).pass(), "a");
    assert_eq!([bench.pass(), bench.end("a", Standing::Succeeded).pass()], ["", "b"]);
}

#[test]
fn a_victim_does_not_wait_for_a_lower_wave_that_its_own_failure_halts() {
    let (x, fix) = (value("x", 1), value("y", 2));
    let mut bench = Bench::of("a");
    assert_eq!(bench.edit("a", |member| member.wave = 1).pass(), "a");
    assert_eq!(bench.end("a", Standing::Failed).pass(), "");
    bench.want("b", &[x, fix.clone()]).want("a", &[fix]);
    assert_eq!(bench.pending("a", |it| it.fitness = Fitness::Broken).pass(), "a");
}
