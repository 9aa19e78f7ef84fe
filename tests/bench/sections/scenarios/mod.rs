//! Missed changes, found by what pods hold, and spurious rollouts, counted by Kubernetes.

pub mod cases;
mod stage;

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use restamp_testkit::{FakeKubelet, PodState};
use tokio::time::{sleep, timeout};

use self::{
    cases::{ACTS, CASES, When},
    stage::Stage,
};
use crate::{
    Bench, Result,
    cluster::Cluster,
    process::DEADLINE,
    results::{RELOADER_EAGER, Series},
    tools::{Kind, Running, Tool},
};

const QUIET_PERIOD: &str = "2s";
/// Longer than the quiet period: nothing else shows that a tool has decided against a rollout.
const STILL: Duration = Duration::from_secs(4);
/// With these Reloader misses less and rolls more, so it plays both ways.
const EAGER: &[&str] = &["--reload-on-create=true", "--sync-after-restart"];

struct Player<'a> {
    name: &'static str,
    tool: &'a Tool,
    flags: &'a [&'a str],
}

pub fn measure(title: &str) -> String {
    format!("rollouts: {title}")
}

/// 1 if a pod was left with old config, else 0.
pub fn missed_measure(title: &str) -> String {
    format!("missed: {title}")
}

pub async fn run(bench: &Bench) -> Result<Series> {
    let quiet = format!("--quiet-period={QUIET_PERIOD}");
    let quiet = [quiet.as_str()];
    let players = bench.tools.iter().map(|tool| {
        let flags: &[&str] = if tool.kind == Kind::Restamp { &quiet } else { &[] };
        Player { name: tool.kind.name(), tool, flags }
    });
    let players: Vec<_> = players.collect();
    let mut series = Series::default();
    play(bench, &players, &mut series).await?;
    // In a round of its own, because Reloader's port is fixed.
    if let Some(tool) = bench.tools.iter().find(|tool| tool.kind == Kind::Reloader) {
        play(bench, &[Player { name: RELOADER_EAGER, tool, flags: EAGER }], &mut series).await?;
    }
    Ok(series)
}

/// Plays every case for every player at once.
async fn play(bench: &Bench, players: &[Player<'_>], series: &mut Series) -> Result<()> {
    let cluster = &Cluster::with_controllers(bench, "deployment,replicaset,serviceaccount").await?;
    let _kubelet = FakeKubelet::everywhere(&cluster.plane, |_, _| PodState::Ready);
    let mut stages = Vec::new();
    for player in players {
        for (number, case) in CASES.iter().enumerate() {
            let tool = player.tool.kind;
            let stage = Stage { cluster, tool, case, namespace: format!("{}-{number}", tool.id()) };
            stage.set().await?;
            stage.create_sources().await?;
            stages.push((player.name, stage));
        }
    }
    let running = start(cluster, players).await?;
    try_join_all(stages.iter().map(|(_, stage)| stage.create_workloads())).await?;
    settle(cluster, players).await?;
    // Only what a case's own steps cause is held against a tool.
    let counts = async || try_join_all(stages.iter().map(|(_, stage)| stage.rollouts())).await;
    let stale = async || try_join_all(stages.iter().map(|(_, stage)| stage.has_stale_pod())).await;
    let play = async |when, act| {
        let due = stages.iter().filter(|(_, stage)| stage.case.when == when);
        // Staggered, so that no tool meets all the cases in the same instant.
        let turns = due.enumerate().map(async |(turn, (_, stage))| {
            sleep(Duration::from_millis(40 * turn as u64)).await;
            stage.play(act).await
        });
        try_join_all(turns).await
    };

    let at_first = counts().await?;
    for act in 0..ACTS {
        play(When::Running, act).await?;
        settle(cluster, players).await?;
    }
    let before_restart = counts().await?;
    let stale_before_restart = stale().await?;

    play(When::BeforeRestart, 0).await?;
    try_join_all(running.into_iter().map(Running::stop)).await?;
    play(When::Down, 0).await?;
    let _running = start(cluster, players).await?;
    settle(cluster, players).await?;
    let at_last = counts().await?;
    let stale_at_last = stale().await?;

    for (index, (name, stage)) in stages.iter().enumerate() {
        let (from, to, is_stale) = match stage.case.when {
            When::Running => (&at_first, &before_restart, stale_before_restart[index]),
            When::BeforeRestart | When::Down => (&before_restart, &at_last, stale_at_last[index]),
        };
        series.push(&measure(stage.case.title), name, to[index] as f64 - from[index] as f64);
        series.push(&missed_measure(stage.case.title), name, f64::from(is_stale));
    }
    Ok(())
}

async fn start<'a>(cluster: &'a Cluster, players: &[Player<'_>]) -> Result<Vec<Running<'a>>> {
    let start = async |Player { tool, flags, .. }: &Player| {
        let running = tool.start_unpaced(cluster, flags).await?;
        running.until_admitting(&format!("{}-0", tool.kind.id())).await?;
        Ok(running)
    };
    try_join_all(players.iter().map(start)).await
}

/// Waits until no Deployment has changed, and no player has made a request, for a while.
async fn settle(cluster: &Cluster, players: &[Player<'_>]) -> Result<()> {
    let requests = || -> Result<usize> {
        players
            .iter()
            .map(|player| Ok(cluster.audit.activity(player.tool.kind.id())?.requests))
            .sum()
    };
    let (mut watch, started) = (cluster.api.watch("Deployment", "").await?, Instant::now());
    let (mut still_since, mut made) = (started, requests()?);
    while still_since.elapsed() < STILL {
        let event = timeout(Duration::from_millis(100), watch.next()).await.ok().transpose()?;
        if std::mem::replace(&mut made, requests()?) != made || event.is_some() {
            still_since = Instant::now();
        }
        if started.elapsed() > DEADLINE {
            return Err("a tool never comes to rest".into());
        }
    }
    Ok(())
}
