//! docs/history.md: what happened, who asked for it, and what trouble does to the record.

use std::time::Instant;

use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use usher::history::{PAGES, Page};
use usher::rollout::{Entry, Event};
use usher_tests::*;

const SIGNATURE: &str = "usher.upgrade.cattle.io/by";

fn json_of(cluster: &Cluster, args: &[&str]) -> Value {
    serde_json::from_str(&cluster.cli(&[args, &["-o", "json"]].concat()).succeeded()).unwrap()
}

pub fn history(cluster: &Cluster, args: &[&str]) -> Vec<Entry> {
    serde_json::from_value(json_of(cluster, &[&["history"], args].concat())["entries"].take()).unwrap()
}

fn events(entries: &[Entry]) -> Vec<&'static str> {
    entries.iter().map(|entry| entry.event.name()).collect()
}

/// Waits for the `count`th entry of this kind, and gives its author as `user`, `user?` if only claimed, or `program?`.
#[track_caller]
fn author(cluster: &Cluster, event: Event, count: usize) -> String {
    let find = || history(cluster, &[]).into_iter().filter(|entry| entry.event == event).nth(count - 1);
    let by = until(&format!("{event:?} is on record {count} times"), find).by.unwrap_or_default();
    format!("{}{}", by.user.or(by.program).unwrap_or_default(), if by.proven { "" } else { "?" })
}

fn enforce_signatures(cluster: &Cluster) {
    cluster.apply_file("deploy/admission.yaml");
    let forge = format!("{SIGNATURE}=a b someone");
    eventually("a forged signature is refused", || {
        cluster.kubectl(&["annotate", "node", "n1", "--dry-run=server", &forge]).stderr.contains("names another user")
    });
}

#[test]
fn after_a_failure_a_retry_an_approval_and_twenty_kills_the_history_agrees_with_the_kubelets_and_all_is_told() {
    let (cluster, receiver, down_since) = (Cluster::with_nodes(8), Receiver::default(), Instant::now());
    let start = || cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    enforce_signatures(&cluster);
    receiver.notifier("events", "format: cloudevents").into_iter().for_each(|object| cluster.apply(object));
    cluster.apply(policy("sign-off", "stock: approval"));
    let mut controller = start();
    cluster.script(Script::any().held());
    cluster.script(Script::any().node("n3").fails(1, "disk full").times(1));
    cluster.apply(plan("os").cordon());
    eventually("the wait for a person is on record", || events(&history(&cluster, &["os"])).contains(&"needs-person"));
    cluster.cli(&["approve", "os"]).succeeded();

    // Each kill falls at another point of a node's hand-over to the next.
    let (mut random, mut kills) = (StdRng::seed_from_u64(15), 0);
    for run in 1..=9 {
        let node = cluster.wait_upgrades("os", run)[run - 1].node.clone();
        let fails = node == "n3" && cluster.upgrades().on("n3").len() == 1;
        if !fails {
            cluster.finish(&node);
        }
        for _ in 0..if run <= 2 { 3 } else { 2 } {
            std::thread::sleep(millis(random.random_range(0..1200)));
            controller.kill();
            (controller, kills) = (start(), kills + 1);
        }
        if fails {
            let awaits_retry =
                |entry: &Entry| entry.event == Event::NeedsPerson && entry.reason.contains("usher retry os n3");
            eventually("the wait for a retry is on record", || history(&cluster, &["os"]).iter().any(awaits_retry));
            cluster.cli(&["retry", "os", "n3"]).succeeded();
        }
    }
    cluster.wait_complete("os", "v1");
    assert_eq!(kills, 20);

    let (all, runs) = (history(&cluster, &["os"]), cluster.upgrades());
    assert!(!events(&all).contains(&"gap"), "{all:#?}");
    let started = Vec::from_iter(all.iter().filter(|entry| entry.event == Event::Upgrading));
    let ended = Vec::from_iter(all.iter().filter(|entry| matches!(entry.event, Event::Settling | Event::Failed)));
    assert_eq!((started.len(), ended.len(), runs.len()), (9, 9, 9), "{all:#?}");
    for ((start, end), run) in started.iter().zip(ended).zip(runs.iter()) {
        assert_eq!(
            [&start.node, &end.node, &start.version].map(|it| it.as_deref().unwrap()),
            [&run.node, &run.node, run.version()]
        );
        assert!(start.at <= run.started && run.ended_before(end.at + millis(1)), "{start:?} {end:?} {run:?}");
        assert_eq!(end.event == Event::Failed, run.exit_code == Some(1));
    }
    let attempt = ["admitted", "draining", "upgrading"];
    for node in (1..=8).map(|number| format!("n{number}")) {
        let first = if node == "n3" { [&attempt[..], &["failed", "retry-requested"]].concat() } else { Vec::new() };
        let mut recorded = events(&history(&cluster, &["os", &node]));
        recorded.retain(|event| *event != "pod-failed");
        assert_eq!(recorded, [&first[..], &attempt, &["settling", "done"]].concat(), "{node}");
    }
    let of_plan =
        events(&all).into_iter().filter(|it| ["created", "target", "approved", "began", "ended"].contains(it));
    assert_eq!(Vec::from_iter(of_plan), ["created", "target", "approved", "began", "ended"]);
    assert_eq!([Event::Approved, Event::RetryRequested].map(|event| author(&cluster, event, 1)), ["admin", "admin"]);

    std::thread::sleep(secs(60).saturating_sub(down_since.elapsed()));
    assert!(cluster.cli(&["notify", "list"]).stdout.contains("failing"));
    receiver.listen(&cluster);
    let told = || {
        Vec::from_iter(receiver.at("events").iter().map(|it| it.json()["data"]["event"].as_str().unwrap().to_owned()))
    };
    eventually("the end is told", || told().contains(&"ended".to_owned()));
    assert_eq!(told(), ["needs-person", "began", "failed", "needs-person", "ended"]);
}

#[test]
fn the_commands_tell_what_each_node_got_and_what_held_the_plan_also_after_it_is_deleted() {
    let cluster = Cluster::with_nodes(3);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    assert_eq!(cluster.cli(&["history"]).succeeded().trim(), "Nothing is on record in the namespace system-upgrade.");
    cluster.apply(plan("os").cordon());
    cluster.wait_complete("os", "v1");
    cluster.script(Script::any().node("n2").fails(1, "<b>disk</b> \u{1b}[31mfull"));
    let before_v2 = Timestamp::now();
    cluster.set_version("os", "v2");
    let is_stopped = |entry: &Entry| entry.state.as_deref() == Some("stopped");
    eventually("the stop is on record", || history(&cluster, &["os"]).iter().any(is_stopped));
    let stopped_at = Timestamp::now().to_string();

    let nodes = || {
        let rows = json_of(&cluster, &["nodes"])["nodes"].as_array().unwrap().clone();
        let words = |row: &Value| {
            ["node", "version", "outcome", "target"].map(|key| row[key].as_str().unwrap_or("-")).join(" ")
        };
        assert!(rows.iter().all(|row| row["at"].is_string() == (row["outcome"] != "pending")), "{rows:?}");
        Vec::from_iter(rows.iter().map(words))
    };
    let expected = |node: &str| match (node, cluster.upgrades().on(node).len()) {
        ("n2", _) => "n2 v1 failed v2".to_owned(),
        (_, 2) => format!("{node} v2 done -"),
        _ => format!("{node} v1 pending v2"),
    };
    assert_eq!(nodes(), ["n1", "n2", "n3"].map(expected));
    cluster.cli(&["skip", "os", "n2"]).succeeded();
    cluster.wait_complete("os", "v2");
    let described = || cluster.kubectl(&["describe", "node", "n2"]).succeeded();
    let reasons = ["UpgradeCordoned", "UpgradeStarted", "UpgradeDone", "UpgradeFailed", "UpgradeSkipped"];
    eventually("the node has its Events", || reasons.iter().all(|reason| described().contains(reason)));
    let in_scratch = format!("cd {} && usher history\n", cluster.scratch("").display());
    manual("history", "What happened").replace("usher history\n", &in_scratch).follow(&cluster);
    ["What each node has", "What held it then"].into_iter().for_each(|part| manual("history", part).follow(&cluster));

    cluster.delete("Plan", "os");
    eventually("the deletion is on record", || events(&history(&cluster, &["os"])).contains(&"deleted"));
    assert_eq!(nodes(), ["n1 v2 done -", "n2 - skipped v2", "n3 v2 done -"]);
    let then = cluster.cli(&["why", "os", "--at", &stopped_at]).succeeded();
    assert!(
        ["was stopped", "usher retry os n2", "n2: failed since", "disk"].iter().all(|it| then.contains(it)),
        "{then}"
    );
    assert!(cluster.cli(&["why", "os", "--at", "3d"]).failed().contains("the history of os begins at"));
    assert!(cluster.cli(&["why", "os", "--at", "0s"]).failed().contains("did not exist then"));
    assert!(cluster.cli(&["history", "so"]).failed().contains("has no Plan \"so\": it has os"));
    assert!(cluster.cli(&["history", "--since", "2030-01-07 09:00"]).failed().contains("with its zone"));

    let recent = history(&cluster, &["n1", "--since", &before_v2.to_string()]);
    assert_eq!(events(&recent), ["admitted", "draining", "upgrading", "settling", "done"]);
    assert!(recent.iter().all(|entry| entry.version.as_deref() == Some("v2") && !entry.reason.is_empty()));
    let text = cluster.cli(&["history", "os"]).succeeded();
    assert!(text.contains("by admin (claimed)") && !text.contains('\u{1b}'), "{text}");
    let svg = std::fs::read_to_string(cluster.scratch("rollout.svg")).unwrap();
    assert_eq!(
        ["os on n1: upgrade", "os on n2: failed", "<b>"].map(|part| svg.matches(part).count()),
        [1, 1, 0],
        "{svg}"
    );
}

#[test]
fn a_name_is_proven_only_if_the_api_server_has_checked_it_for_that_request() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.apply(plan("os").concurrency(0));
    assert_eq!(author(&cluster, Event::Created, 1), "test?");
    let annotate = |args: &[&str]| cluster.kubectl(&[&["annotate", "--overwrite"], args].concat());
    cluster.cli(&["pause", "os"]).succeeded();
    assert_eq!(author(&cluster, Event::Paused, 1), "admin?");
    enforce_signatures(&cluster);
    cluster.cli(&["resume", "os"]).succeeded();
    assert_eq!(author(&cluster, Event::Resumed, 1), "admin");

    // The same value again, under a signature that is still there.
    (0..2).for_each(|_| _ = cluster.cli(&["pause", "os", "--reason", "lunch"]).succeeded());
    annotate(&["plan", "os", "usher.upgrade.cattle.io/paused-"]).succeeded();
    assert_eq!((author(&cluster, Event::Paused, 2), author(&cluster, Event::Resumed, 2)), ("admin".into(), "?".into()));
    annotate(&["plan", "os", "usher.upgrade.cattle.io/paused=lunch", "usher.upgrade.cattle.io/waive=skew"]).succeeded();
    assert_eq!([author(&cluster, Event::Paused, 3), author(&cluster, Event::Waived, 1)], ["kubectl-annotate?"; 2]);
    for forged in ["a b someone", "a b someone admin", "admin"] {
        assert!(annotate(&["plan", "os", &format!("{SIGNATURE}={forged}")]).failed().contains("names another user"));
    }

    // A signature that came with the Plan, where none is checked, for a request that is made later.
    let paused = [("usher.upgrade.cattle.io/paused", Some("later"))];
    cluster.apply(
        plan("new")
            .concurrency(0)
            .annotate("by", &usher::history::Signature::write(&paused, Timestamp::now(), "someone")),
    );
    assert_eq!(author(&cluster, Event::Created, 2), "test?");
    annotate(&["plan", "new", "usher.upgrade.cattle.io/paused=later"]).succeeded();
    assert_eq!(author(&cluster, Event::Paused, 4), "kubectl-annotate?");

    cluster.cli(&["pause", "--all"]).succeeded();
    cluster.cli(&["skip", "os", "n1"]).succeeded();
    cluster.cli(&["policy", "install", "settle"]).succeeded();
    cluster.cli(&["policy", "install", "settle", "--plans", "os"]).succeeded();
    cluster.cli(&["policy", "remove", "settle"]).succeeded();
    let wanted = [
        (Event::Paused, 5),
        (Event::SkipRequested, 1),
        (Event::PolicyAdded, 1),
        (Event::PolicyChanged, 1),
        (Event::PolicyRemoved, 1),
    ];
    assert_eq!(wanted.map(|(event, count)| author(&cluster, event, count)), ["admin", "admin", "admin?", "admin", "?"]);
    assert!(cluster.get("Node", "n1")["metadata"]["annotations"][SIGNATURE].is_null());
}

#[test]
fn trouble_with_the_history_stops_no_rollout_and_what_is_lost_shows_as_a_gap() {
    let cluster = Cluster::with_nodes(2);
    let (page, ledger) = (Page::name(CONTROLLER_NAME, 0), format!("{CONTROLLER_NAME}-ledger"));
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": page}, "data": {"mine": "yes"}}));
    let controller = cluster.usher();
    Receiver::default().notifier("chat", "format: slack").into_iter().for_each(|object| cluster.apply(object));
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    eventually("the notifier says why it is silent", || {
        cluster.cli(&["notify", "list"]).stdout.contains("cannot be written")
    });
    controller.wait_log(&["cannot write the history", "is no page of the history"]);
    assert_eq!(cluster.get("ConfigMap", &page)["data"], json!({"mine": "yes"}));
    let count = |event: &str| events(&history(&cluster, &[])).iter().filter(|it| **it == event).count();
    assert_eq!((count("done"), count("gap")), (2, 0));

    cluster.delete("ConfigMap", &page);
    let is_stored = |version: &str| {
        let recent = cluster.get("ConfigMap", &page)["data"]["recent.jsonl"].as_str().unwrap_or_default().to_owned();
        recent.lines().any(|line| line.contains("\"ended\"") && line.contains(version))
    };
    eventually("the page has caught up", || is_stored("v1"));
    assert_eq!((count("done"), count("gap")), (2, 0));

    cluster.patch("ConfigMap", &ledger, json!({"data": {"journal.json": "{damaged"}}));
    cluster.set_version("os", "v2");
    eventually("the second rollout is on the page", || is_stored("v2"));
    assert_eq!((count("done"), count("gap")), (4, 1));

    cluster.set_version("os", "v3");
    eventually("the third rollout is on the page", || is_stored("v3"));
    cluster.delete("ConfigMap", &page);
    cluster.set_version("os", "v4");
    eventually("the fourth rollout is on a new page", || is_stored("v4"));
    assert_eq!((count("done"), count("gap")), (2, 1));
}

#[test]
fn a_full_ring_gives_its_oldest_page_to_new_entries_and_a_notifier_follows() {
    let (cluster, receiver) = (Cluster::with_nodes(1), Receiver::default());
    receiver.listen(&cluster);
    receiver.notifier("events", "format: cloudevents").into_iter().for_each(|object| cluster.apply(object));
    let then = Timestamp::now() - secs(3600);
    let mut random = StdRng::seed_from_u64(1);
    for number in [0, PAGES - 1] {
        let mut page = Page::after(None, then);
        page.number = number;
        while Page::after(Some(&page), then).number == number {
            let noise = String::from_iter((0..2000).map(|_| random.random_range('0'..='z')));
            page.add(&Entry { version: Some(format!("old-{number}").into()), ..Entry::new(then, Event::Began, noise) });
            page.pack();
        }
        cluster.apply(json!(page.to_config_map(CONTROLLER_NAME)));
    }
    cluster.usher();
    cluster.apply(plan("os"));
    eventually("both ends of the rollout are told", || receiver.at("events").len() == 2);

    let answer = json_of(&cluster, &["history"]);
    let has = |version: &str| answer["entries"].as_array().unwrap().iter().any(|entry| entry["version"] == version);
    assert_eq!(([has("old-0"), has("old-63"), has("v1")], &answer["truncated"]), ([false, true, true], &json!(true)));
    assert!(receiver.at("events").iter().all(|request| request.json()["subject"] == "os"));
}
