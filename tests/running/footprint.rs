//! What sources that nobody references cost: no memory, and no requests.

use restamp_testkit::{Restamp, config_map, secret};

use crate::scene::{app, behind_proxy, namespace};

const MIB: usize = 1 << 20;

/// The most that it has ever held, in bytes.
fn peak_memory(restamp: &Restamp) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", restamp.id())).unwrap();
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    field.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn memory_does_not_follow_large_secrets_when_they_are_watched_or_listed() {
    const COUNT: usize = 80;
    let (ns, options) = namespace();
    let restamp = options.start();
    ns.settle();
    let (limit, value) = (peak_memory(&restamp) + 12 * MIB, "x".repeat(MIB / 4));

    for number in 0..COUNT {
        ns.create(secret(&format!("large-{number}"), &[("blob", &value)]));
    }
    ns.settle();
    assert!(peak_memory(&restamp) < limit, "watching: {} MiB", peak_memory(&restamp) / MIB);

    restamp.restart();
    ns.settle();
    assert!(peak_memory(&restamp) < limit, "listing: {} MiB", peak_memory(&restamp) / MIB);
}

#[test]
fn memory_does_not_follow_sources_that_come_and_go() {
    let (ns, options) = namespace();
    let restamp = options.start();
    // Long names make each ConfigMap that is not forgotten cost 50 KiB.
    let keys: Vec<_> = (0..200).map(|number| format!("{number:0250}")).collect();
    let data: Vec<_> = keys.iter().map(|key| (key.as_str(), "")).collect();
    let churn = |numbers: std::ops::Range<usize>| {
        numbers
            .for_each(|number| ns.create(config_map(&format!("brief-{number}"), &data)).delete());
        ns.settle();
        peak_memory(&restamp)
    };

    let (warm, after) = (churn(0..20), churn(20..110));
    assert!(after < warm + 3 * MIB, "{} MiB, then {}", warm / MIB, after / MIB);
}

#[test]
fn changes_to_unreferenced_sources_cause_no_request() {
    let (ns, options) = namespace();
    let (_restamp, proxy) = behind_proxy(options.flag("--watch-timeout", "1h"));
    app(&ns, "web");
    ns.settle();
    let before = proxy.requests().len();

    for source in [ns.config_map("noise", &[]), ns.secret("noise", &[])] {
        (0..20).for_each(|round| source.set("round", &round.to_string()));
        source.delete();
    }
    ns.settle();

    let mut requests = proxy.requests().split_off(before);
    requests
        .retain(|r| !r.uri.contains("sentinel") && !["leases", "events"].contains(&&*r.resource));
    assert!(requests.is_empty(), "{requests:#?}");
}
