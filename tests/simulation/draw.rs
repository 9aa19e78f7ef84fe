//! Draws a history from a seed. What people do and what befalls the cluster are drawn apart, over
//! the same stretch of time.

use fastrand::Rng;

use crate::history::{
    CRASHING, EARLY, ERRING, Event, GOOD, History, KEYS, LATE_CRASH, NEVER_READY, NODES, Place,
    Read, Release, Rule, SLOW_CRASH, Setup, SourceName, Strategy, Trouble, UNSUITED,
};

/// Which events a history is drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mix {
    /// Changes, reverts, releases, holds, late watch events, write conflicts and restarts of restamp.
    Ordinary,
    /// Those, with scaling, container restarts, failed releases and rollbacks.
    Pods,
    /// Those, with bad values and rescues, among more workloads.
    Incident,
    /// The events of an incident, with every source pinned.
    Pinned,
    /// The events of an incident, while a third of restamp's requests take many seconds.
    Slow,
    /// The ordinary events, beside a program that rewrites its own config whenever it starts.
    Loop,
    /// A few changes, most of them good, in a cluster that has troubles. Half have pins.
    Trouble,
    /// The events of an incident, in a cluster that has troubles. Half have pins.
    Storm,
    /// A history of another mix, with pins and with all that can befall them.
    Copies,
    /// Values on which ready pods serve errors, and alerts that lag, flap or stay away.
    Alerts,
}

impl Mix {
    fn has_troubles(self) -> bool {
        matches!(self, Self::Trouble | Self::Storm)
    }
}

pub fn draw(mix: Mix, seed: u64) -> History {
    let mut random = Rng::with_seed(seed ^ ((mix as u64) << 56));
    if mix == Mix::Copies {
        return with_pin_troubles(random);
    }
    if mix == Mix::Alerts {
        return History { seed, ..with_alerts(random) };
    }
    let mut draw = Draw { mix, random: random.fork(), workloads: Vec::new() };
    let count = match mix {
        Mix::Incident | Mix::Slow => random.usize(3..=8),
        Mix::Pinned | Mix::Storm | Mix::Copies | Mix::Alerts => random.usize(1..=5),
        Mix::Trouble => random.usize(1..=4),
        Mix::Ordinary | Mix::Pods | Mix::Loop => random.usize(1..=3),
    };
    let namespaces = random.usize(1..=2);
    draw.workloads = (0..count).map(|number| draw.setup(number, namespaces)).collect();
    if mix == Mix::Loop {
        let first = &mut draw.workloads[0];
        first.reads.retain(|read| read.source != SourceName::Own(0));
        first.reads.push(Read { source: SourceName::Own(0), key: None });
    }
    let is_eager = random.u8(..4) == 0;
    let (mut events, mut now) = (Vec::new(), 0);
    for _ in 0..random.usize(if mix == Mix::Trouble { 1..5 } else { 4..16 }) {
        let longest = match mix {
            Mix::Trouble => draw.pick(&[15_000, 90_000, 200_000]),
            _ if is_eager && random.bool() => 1_500,
            _ => draw.pick(&[1_500, 5_000, 8_000, 15_000, 25_000, 90_000]),
        };
        now += random.i64(10..longest);
        events.push((now, draw.deed()));
    }
    if mix.has_troubles() {
        for _ in 0..random.usize(1..=4) {
            let end = now + draw.pick(&[15_000, 200_000]);
            events.push((random.i64(0..end), draw.mishap()));
        }
        events.sort_by_key(|(at, _)| *at);
    }
    History {
        seed,
        is_eager,
        has_loop: mix == Mix::Loop,
        is_pinned: mix == Mix::Pinned || (mix.has_troubles() && random.bool()),
        pins_later: false,
        is_slow: mix == Mix::Slow,
        is_group: random.u8(..5) == 0,
        has_few_slots: random.u8(..3) == 0,
        has_first_pods: random.u8(..5) > 0,
        rule: None,
        workloads: draw.workloads,
        events,
    }
}

/// It ends with a good value.
fn with_alerts(mut random: Rng) -> History {
    let setup = |random: &mut Rng| Setup {
        replicas: random.usize(1..=4),
        start_time: [700, 4_000, 20_000][random.usize(..3)],
        ..Setup::default()
    };
    let workloads = (0..random.usize(1..=4)).map(|_| setup(&mut random)).collect();
    let (place, changes) = ((0, SourceName::SharedConfigMap, "x"), random.u8(1..=3));
    let (mut events, mut now) = (Vec::new(), 0);
    for good in 1..=changes {
        if random.bool() {
            events.push((now, Event::Set(place, ERRING)));
            now += random.i64(20_000..900_000);
        }
        events.push((now, Event::Set(place, good)));
        now += random.i64(200_000..400_000);
    }
    for _ in 0..random.usize(..=2) {
        let mishap = [
            Event::Trouble(Trouble::Errors(0), 90),
            Event::Trouble(Trouble::NoSignal, 200),
            Event::Trouble(Trouble::NoSignal, 1_500),
            Event::Kill(20),
        ];
        let (near, _) = events[random.usize(..events.len())];
        events.push(((near + random.i64(-30_000..90_000)).max(0), mishap[random.usize(..4)]));
    }
    events.sort_by_key(|(at, _)| *at);
    let rule = Some(Rule {
        lag: random.i64(1_000..=60_000),
        pending: [0, 900_000][random.usize(..2)],
        names_pods: random.bool(),
        flaps: random.u8(..4) == 0,
    });
    let is_pinned = random.bool();
    History { workloads, events, rule, is_pinned, has_first_pods: true, ..History::default() }
}

fn with_pin_troubles(mut random: Rng) -> History {
    let mixes = [Mix::Ordinary, Mix::Pods, Mix::Pinned, Mix::Trouble, Mix::Trouble, Mix::Storm];
    let drawn = draw(mixes[random.usize(..mixes.len())], random.u64(..1 << 56));
    let mut history = History { is_pinned: true, pins_later: random.u8(..4) == 0, ..drawn };
    let end = history.events.last().map_or(0, |(at, _)| *at) + 60_000;
    if history.pins_later {
        history.events.push((random.i64(0..end), Event::Pin(true)));
    }
    for _ in 0..random.usize(1..=3) {
        let namespace = history.workloads[0].namespace;
        let seconds = [60, 900][random.usize(..2)];
        let event = match random.u8(..6) {
            0..2 => Event::Clean(namespace),
            2 => Event::Trouble(Trouble::Quota(namespace), seconds),
            3 => Event::Trouble(Trouble::Injector(0), seconds),
            other => Event::Pin(other == 4),
        };
        history.events.push((random.i64(0..end), event));
    }
    history.events.sort_by_key(|(at, _)| *at);
    history
}

struct Draw {
    mix: Mix,
    random: Rng,
    workloads: Vec<Setup>,
}

impl Draw {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn setup(&mut self, number: usize, namespaces: usize) -> Setup {
        let mut reads = Vec::new();
        for source in
            [SourceName::SharedConfigMap, SourceName::SharedSecret, SourceName::Own(number)]
        {
            if !self.one_in(4) || (number, source) == (0, SourceName::SharedConfigMap) {
                reads.push(Read { source, key: self.pick(&[None, Some("x")]) });
            }
        }
        let rolling = |surge, unavailable| Strategy::Rolling { surge, unavailable };
        let strategy = match self.random.u8(..20) {
            0..9 => rolling(1, 0),
            9 => rolling(0, 1),
            10 => rolling(1, 1),
            11 => rolling(2, 1),
            12..14 => Strategy::Recreate,
            14..16 => Strategy::Ordered,
            16 => Strategy::Parallel,
            17 => Strategy::OnDelete,
            _ => Strategy::Daemon,
        };
        let has_troubles = self.mix.has_troubles();
        Setup {
            namespace: self.random.usize(..namespaces),
            reads,
            replicas: self.pick(if has_troubles { &[1, 2, 2, 3, 5] } else { &[1, 1, 2, 2, 3] }),
            strategy,
            is_adopted: self.one_in(4),
            wave: i32::from(self.one_in(6)),
            start_time: self.pick(&[700, 700, 700, 700, 700, 700, 4_000, 70_000]),
            stop_time: self.pick(&[500, 500, 5_000, 30_000]),
            has_budget: has_troubles && self.one_in(4),
            is_picky: self.one_in(2),
            crashes_twice: has_troubles && self.one_in(12),
        }
    }

    /// Most events are about one workload and one key, since faults need several to meet.
    fn target(&mut self) -> (usize, Place) {
        let workload = if self.one_in(4) { self.random.usize(..self.workloads.len()) } else { 0 };
        let sources =
            [SourceName::SharedConfigMap, SourceName::SharedSecret, SourceName::Own(workload)];
        let source = sources[self.pick(&[0, 0, 0, 0, 0, 1, 1, 2])];
        let key = KEYS[self.pick(&[0, 0, 0, 0, 0, 0, 1, 2])];
        (workload, (self.workloads[workload].namespace, source, key))
    }

    /// Something that a person does, or that befalls restamp.
    fn deed(&mut self) -> Event {
        let (workload, place @ (_, source, _)) = self.target();
        let mix = self.mix;
        let choices = match mix {
            Mix::Trouble if !self.one_in(3) => return Event::Set(place, self.random.u8(GOOD)),
            Mix::Trouble if self.one_in(3) => 24..38,
            Mix::Ordinary | Mix::Loop => 0..14,
            Mix::Pods => 0..24,
            Mix::Incident | Mix::Slow | Mix::Pinned => 0..37,
            Mix::Trouble | Mix::Storm | Mix::Copies | Mix::Alerts => 0..38,
        };
        match self.random.u8(choices) {
            0..6 => Event::Set(place, self.random.u8(..4)),
            6..8 | 14 => Event::Revert,
            8 => Event::Release(workload, Release::Good),
            9..11 => Event::Hold(workload, !self.one_in(3)),
            11 => Event::Conflict(workload),
            12 => Event::Lag(self.random.i64(0..4_000)),
            13 => Event::Kill(self.random.i64(1..40)),
            15..17 => Event::Scale(workload, self.random.usize(0..=3)),
            17 => Event::RestartContainer(workload),
            18 => Event::Release(workload, Release::CrashingImage),
            19 => Event::Release(workload, Release::Adds(Read { source, key: Some("late") })),
            20 | 34 => Event::Release(workload, Release::Drops(source)),
            21..23 => Event::Reapply(workload),
            23 | 35 => Event::Undo(workload),
            24..29 => Event::Set(place, self.random.u8(CRASHING)),
            29..32 => Event::Set(place, SLOW_CRASH),
            32 => Event::Set(place, LATE_CRASH),
            33 => Event::Set(place, NEVER_READY),
            36 => Event::Set(place, UNSUITED),
            _ => Event::Set(place, self.pick(&EARLY).0),
        }
    }

    /// Something that befalls the cluster.
    fn mishap(&mut self) -> Event {
        let (workload, place @ (namespace, ..)) = self.target();
        let node = self.random.usize(..NODES).min(self.random.usize(..NODES));
        let (trouble, seconds): (_, &[i64]) = match self.random.u8(..16) {
            0..2 => (Trouble::NoImages, &[20, 60, 200]),
            2 => (Trouble::NoRoom, &[45, 200, 700]),
            3 => (Trouble::DeadNode(node), &[30, 120, 700]),
            4 => (Trouble::Drain(node), &[60, 300]),
            5..8 => (Trouble::Outage(namespace), &[15, 15, 60, 200]),
            8..10 => (Trouble::Sick(workload), &[120, 900]),
            10 => (Trouble::Autoscaler(workload), &[120, 900, 900]),
            11 => return Event::Evict(workload),
            12..15 => return Event::Revoke(place),
            _ => return Event::Expire(place),
        };
        Event::Trouble(trouble, self.pick(seconds))
    }
}
