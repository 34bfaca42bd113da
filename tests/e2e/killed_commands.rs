//! A command that is killed leaves nothing behind but a part of what it was asked for.

use std::sync::mpsc;

use usher_tests::*;

#[test]
fn a_rerun_that_is_killed_midway_runs_the_nodes_that_it_reached_and_pauses_nothing() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_complete("os", "v1");
    let plan = || cluster.get("Plan", "os")["metadata"]["annotations"].take();
    let before = plan();

    let (proxy, (reached, is_reached)) = (cluster.proxy(), mpsc::channel());
    proxy.set(move |request| {
        if request.starts_with("PATCH /api/v1/nodes/n3") {
            reached.send(()).unwrap();
            return Handling::Ignored;
        }
        Handling::Passed
    });
    let mut rerun = cluster.command(usher_binary()).args(["rerun", "os", &proxy.flag()]).spawn().unwrap();
    until("the command has come to n3", || is_reached.try_recv().ok());
    let hash = cluster.node_hash("n3", "os");
    eventually("n1 and n2 are labelled", || {
        ["n1", "n2"].iter().all(|node| cluster.node_hash(node, "os") != hash || cluster.upgrades().on(node).len() == 2)
    });
    rerun.kill().and_then(|()| rerun.wait()).unwrap();

    assert_eq!(cluster.wait_upgrades("os", 5).sorted_nodes(), ["n1", "n1", "n2", "n2", "n3"]);
    cluster.wait_complete("os", "v1");
    assert_eq!(plan(), before);
}
