//! The faults, one after another, each mended before the next begins.

use std::{thread::sleep, time::Duration};

use fastrand::Rng;
use restamp_testkit::{
    ApiRequest, ControlPlane, Fault, Node, Pair, Replica, Snapshot, path, wait_until,
};

use crate::{course::Course, witness::Witness};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    DroppedWatches,
    StalledWatches,
    ExpiredWatches,
    Throttling,
    ServerErrors,
    LostAnswers,
    PartitionedLeader,
    DeletedKey,
    DeletedCertificate,
    KilledLeader,
    KilledFollower,
    KilledBoth,
    ApiServerRestart,
    DrainedNode,
    LostNode,
}

const KINDS: [Kind; 15] = [
    Kind::DroppedWatches,
    Kind::StalledWatches,
    Kind::ExpiredWatches,
    Kind::Throttling,
    Kind::ServerErrors,
    Kind::LostAnswers,
    Kind::PartitionedLeader,
    Kind::DeletedKey,
    Kind::DeletedCertificate,
    Kind::KilledLeader,
    Kind::KilledFollower,
    Kind::KilledBoth,
    Kind::ApiServerRestart,
    Kind::DrainedNode,
    Kind::LostNode,
];

/// The kinds, and a restore of etcd.
pub const PER_ROUND: usize = KINDS.len() + 1;

/// The API server is slow to start, so it goes down in only one of this many rounds.
const ROUNDS_PER_OUTAGE: usize = 3;

impl Kind {
    /// `Some` if it ends in a new leader or a list, neither of which shows the versions in between.
    /// That is how long the list can take to come once the fault is over.
    fn unwatched_for(self) -> Option<Duration> {
        match self {
            Self::ApiServerRestart
            | Self::ExpiredWatches
            | Self::KilledBoth
            | Self::KilledLeader
            | Self::PartitionedLeader
            | Self::ServerErrors => Some(Duration::from_secs(2)),
            // It takes 4.75 s to notice, and the next fault begins meanwhile.
            Self::StalledWatches => Some(Duration::from_secs(7)),
            _ => None,
        }
    }
}

pub struct Saboteur<'a> {
    pub plane: &'a ControlPlane,
    pub pair: &'a Pair,
    pub nodes: Vec<Node>,
    pub course: &'a Course,
    pub witness: &'a Witness,
    pub random: Rng,
}

impl Saboteur<'_> {
    /// Each round has the kinds in a new order, and may end with a restore of etcd.
    pub fn work(mut self) {
        for round in 0.. {
            let has_outages = round % ROUNDS_PER_OUTAGE == 0;
            let mut kinds = KINDS.to_vec();
            kinds.retain(|kind| *kind != Kind::ApiServerRestart || has_outages);
            self.random.shuffle(&mut kinds);
            let mut snapshot = None;
            for (at, kind) in kinds.into_iter().enumerate() {
                let roles = self.pair.roles();
                if !self.course.begin_fault() {
                    return;
                }
                eprintln!("{} {kind:?}", jiff::Timestamp::now());
                if let Some(aftermath) = kind.unwatched_for() {
                    let (witness, pair) = (self.witness, self.pair);
                    witness.unwatched(aftermath, || {
                        self.inflict(kind, roles);
                        pair.roles();
                    });
                } else {
                    self.inflict(kind, roles);
                }
                self.course.count(format!("fault: {kind:?}"), 1);
                if has_outages && at == KINDS.len() / 2 {
                    let _nothing_to_mend = self.course.snapshot.write();
                    let _no_writes = self.course.api_server.write();
                    snapshot = Some(self.plane.snapshot());
                }
            }
            if let Some(snapshot) = snapshot {
                self.restore(&snapshot);
            }
        }
    }

    /// Its share of the changes comes after it and before any other fault, which could make a
    /// replica list again and so hide that it had gone deaf.
    fn restore(&self, snapshot: &Snapshot) {
        self.course.wait_until_idle();
        if !self.course.has_faults_left() {
            return;
        }
        eprintln!("{} EtcdRestore", jiff::Timestamp::now());
        self.course.impairing(|| {
            self.plane.stop_api_server();
            self.witness.etcd_is_restored();
            self.plane.restore(snapshot);
            self.pair.replicas.iter().for_each(|replica| replica.restamp.wait_ready());
            self.course.begin_fault();
            self.course.wait_until_idle();
        });
        self.course.count("fault: EtcdRestore", 1);
    }

    fn inflict(&mut self, kind: Kind, (leader, follower): (&Replica, &Replica)) {
        // The changes that this fault released are being written, waited out or rolled out by then.
        let [onset, span] =
            [0..500, 300..1000].map(|range| Duration::from_millis(self.random.u64(range)));
        let refuse = |fault, matches: fn(&ApiRequest) -> bool| {
            self.course.impairing(|| {
                let _faults =
                    [leader, follower].map(|replica| replica.proxy.inject(fault, matches));
                sleep(span);
            });
        };
        // What a watch holds back is lost with it.
        let held = matches!(kind, Kind::DroppedWatches | Kind::ExpiredWatches)
            .then(|| leader.proxy.hold_watches());
        sleep(onset);
        match kind {
            Kind::DroppedWatches => leader.proxy.drop_watches(),
            Kind::StalledWatches => leader.proxy.stall_watches(),
            Kind::ExpiredWatches => leader.proxy.expire_watches(),
            Kind::Throttling => refuse(Fault::Status(429), |_| true),
            Kind::ServerErrors => refuse(Fault::Status(500), |_| true),
            Kind::LostAnswers => refuse(Fault::LoseAnswer, ApiRequest::is_write),
            Kind::PartitionedLeader => self.course.impairing(|| {
                let _partition = leader.proxy.partition();
                wait_until("the other replica to lead", || follower.leads());
                assert!(!leader.leads(), "two replicas lead");
                sleep(span);
            }),
            Kind::DeletedKey => self.delete_secret("key"),
            Kind::DeletedCertificate => self.delete_secret("tls"),
            Kind::KilledLeader => self.kill(leader, || {
                wait_until("the other replica to lead", || follower.leads());
            }),
            Kind::KilledFollower => self.kill(follower, || sleep(span)),
            Kind::KilledBoth => self.course.impairing(|| {
                let _no_replaces = self.course.webhook.write();
                [leader, follower].iter().for_each(|replica| replica.restamp.kill());
                sleep(span);
                self.revive(&[leader, follower]);
            }),
            Kind::ApiServerRestart => {
                let _no_writes = self.course.api_server.write();
                self.course.impairing(|| {
                    self.plane.restart_api_server();
                    leader.restamp.wait_ready();
                });
            }
            Kind::DrainedNode => {
                let node = &self.nodes[self.random.usize(..self.nodes.len())];
                self.witness.without_node(|| {
                    let _drain = node.drain();
                    sleep(span);
                });
            }
            Kind::LostNode => {
                let node = &self.nodes[self.random.usize(..self.nodes.len())];
                self.witness.without_node(|| {
                    let _lost = node.lose();
                    sleep(span);
                    node.give_up();
                    sleep(span);
                });
            }
        }
        drop(held);
    }

    fn delete_secret(&self, suffix: &str) {
        let restamp = &self.pair.replicas[0].restamp;
        let path = path("v1", "Secret", &restamp.namespace(), &format!("restamp-{suffix}"));
        self.plane.api().delete(&path).ok();
        wait_until("the Secret to be put back", || self.plane.api().get(&path).is_ok());
    }

    fn kill(&self, replica: &Replica, meanwhile: impl FnOnce()) {
        self.course.impairing(|| {
            let _no_replaces = self.course.webhook.write();
            replica.restamp.kill();
            self.pair.balancer.wait_for(&replica.restamp, false);
        });
        meanwhile();
        self.revive(&[replica]);
    }

    fn revive(&self, replicas: &[&Replica]) {
        replicas.iter().for_each(|replica| replica.restamp.respawn());
        replicas.iter().for_each(|replica| self.pair.balancer.wait_for(&replica.restamp, true));
    }
}
