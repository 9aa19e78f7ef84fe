//! `graph`, in each of its forms.

use restamp_testkit::deployment;

use crate::support::*;

#[test]
fn manifests_are_drawn_as_a_tree_as_dot_and_as_mermaid() {
    let desk = Desk::default();
    let odd = deployment("odd").env_key("secret/a\"]<b>\\&\u{1b}", "k|\"");
    desk.write("shop.yaml", format!("{SHOP}---\n{}", *odd));
    assert_transcript!("tree", desk.run("graph -f shop.yaml"));
    assert_transcript!("dot", desk.run("graph -f shop.yaml -o dot"));
    assert_transcript!("mermaid", desk.run("graph -f shop.yaml -o Mermaid"));
}

#[test]
fn a_cluster_also_shows_what_is_missing_untracked_or_matched_by_a_glob() {
    let ns = namespace("graph");
    ns.secret("tls-a", &[("k", PASSWORD)]);
    ns.secret("tls-b", &[("k", PASSWORD)]);
    ns.create(
        deployment("web")
            .env_from("configmap/absent")
            .annotation("restamp.dev/watch", "secret/tls-*"),
    );
    ns.create(
        deployment("batch").volume("secret/tls-a").annotation("restamp.dev/enabled", "false"),
    );
    assert_transcript!("cluster", Cli::admin(ns.plane()).run("graph -n graph"));
}
