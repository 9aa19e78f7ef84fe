//! A write passes however little room it leaves for restamp's annotations.

use restamp_testkit::{Manifest, json, wait_until};

use crate::{app_config, namespace, web};

const FILLER: &str = "filler";

/// A value that leaves `free` bytes of a set of annotations.
fn leaving(free: usize) -> String {
    "x".repeat((256 << 10) - FILLER.len() - free)
}

#[test]
fn a_workload_with_no_room_is_created_with_a_warning() {
    let padded = web().replicas(0).container(json!({"args": ["x".repeat((1536 << 10) - 3000)]}));
    let cases: [(Manifest, &str); 3] = [
        (web().annotation(FILLER, &leaving(150)), "no room for restamp.dev/state"),
        (web().template_annotation(FILLER, &leaving(10)), "no room for restamp.dev/checksum"),
        (padded, "no room for restamp.dev/state"),
    ];
    for (manifest, warning) in cases {
        let ns = namespace();
        app_config(&ns);
        let object = ns.place(manifest);
        // On a busy machine the webhook may run out of time, and then has nothing to leave out.
        wait_until(warning, || {
            let answer = ns.api().dry_run().create(&object);
            assert!(answer.is_ok(), "HTTP {}", answer.status);
            answer.warnings.iter().any(|given| given.contains(warning))
        });
        ns.api().create(&object).ok();
    }
}

#[test]
fn the_ledger_gives_way_to_a_users_annotation_and_nothing_restarts() {
    let ns = namespace();
    app_config(&ns);
    let live = ns.create(web());
    assert_eq!(live.rollouts(), 0);

    live.annotate(FILLER, &*leaving(150));
    ns.api().replace(&ns.place(web().annotation(FILLER, &leaving(150)))).ok();

    ns.expect_rollouts(&[(&live, 0)]);
}
