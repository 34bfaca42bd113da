//! Connections to the API server that break or die in silence neither restart a wait nor end one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use usher_tests::*;

#[test]
fn a_wait_for_health_goes_on_through_cut_watches_and_restarts_only_after_a_gap() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("db", &["n1"]);
    let (proxy, watches) = (cluster.proxy(), Arc::new(AtomicUsize::new(0)));
    let count = watches.clone();
    proxy.set(move |request| {
        count.fetch_add(request.contains("/nodes?watch=true").into(), Ordering::Relaxed);
        Handling::Passed
    });
    cluster.apply(policy("calm", "{stock: settle, config: {for: 30m}}"));
    let controller = cluster.controller().arg(&proxy.flag()).start();
    cluster.apply(plan("os"));
    let end_of_wait = || {
        let waits = cluster.status("os").0["usher"]["waits"].take();
        waits.as_array()?.iter().find(|wait| wait["policy"] == "calm")?["reason"]["until"].as_str().map(String::from)
    };
    let end = until("the node settles", end_of_wait);

    for _ in 0..3 {
        let before = watches.load(Ordering::Relaxed);
        proxy.cut_watches();
        eventually("the nodes are watched again", || watches.load(Ordering::Relaxed) > before);
        never("the wait starts again", secs(2), || end_of_wait().as_ref() != Some(&end));
    }
    assert!(!controller.log().contains("has a gap"));

    proxy.expire_watches();
    eventually("the wait starts again", || end_of_wait().is_some_and(|later| later > end));
}

#[test]
fn no_node_is_done_on_the_word_of_a_dead_watch() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("db", &["n2"]);
    let proxy = cluster.proxy();
    cluster.apply(policy("calm", "{stock: settle, config: {for: 15s}}"));
    cluster.controller().arg(&proxy.flag()).start();
    cluster.apply(plan("os").concurrency(2));
    eventually("both nodes settle", || {
        let waits = cluster.status("os").0["usher"]["waits"].take();
        let calm = waits.as_array().into_iter().flatten().filter(|wait| wait["policy"] == "calm");
        calm.filter(|wait| !wait["reason"]["until"].is_null()).filter_map(|wait| wait["count"].as_u64()).sum::<u64>()
            == 2
    });

    proxy.strand_watches();
    cluster.set_condition("n1", "DiskPressure", true);
    cluster.set_health("db", Health::Broken);
    let ledger = || cluster.get("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"))["data"]["ledger.json"].to_string();
    never("a slot ends", secs(20), || ledger().matches("settling").count() < 2);
}
