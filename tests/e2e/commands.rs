//! The commands that show and steer a rollout.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use usher_tests::*;

/// The exit code, and the answer.
pub fn ask(cluster: &Cluster, line: &str) -> (i32, Value) {
    let args: Vec<&str> = line.split(' ').chain(["-o", "json"]).collect();
    let Output { code, stdout, stderr } = cluster.cli(&args);
    (code.unwrap(), serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("`usher {line}` said {stdout}{stderr}")))
}

/// Runs a command, and checks its exit code and that it printed each of `parts`.
#[track_caller]
pub fn says(cluster: &Cluster, line: &str, code: i32, parts: &[&str]) {
    let output = cluster.cli(&Vec::from_iter(line.split(' ')));
    let printed = format!("{}{}", output.stdout, output.stderr);
    let is_right = output.code == Some(code) && parts.iter().all(|part| has_words(&printed, part));
    assert!(is_right, "`usher {line}` gave {:?}, not {code} and {parts:?}:\n{printed}", output.code);
}

fn verdict<'a>(why: &'a Value, policy: &str, hook: &str, node: Value) -> &'a Value {
    let is_it = |said: &&Value| said["policy"] == policy && said["hook"] == hook && said["node"] == node;
    why["verdicts"].as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("{policy} in {hook}: {why:#}"))
}

#[test]
fn the_manuals_commands_show_pause_resume_await_and_rerun_a_rollout() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.finish(&cluster.wait_upgrades("os", 1)[0].node);
    let second = cluster.wait_upgrades("os", 2)[1].node.clone();
    cluster.wait_message("os", &["1/3", &second, "upgrading"]);

    let shown = cluster.shell(manual("commands", "See how far it is").blocks("sh")[0]).succeeded();
    for words in
        ["os  v1  rolling, about ", "████████░░░░░░░░░░░░░░░░  1/3 done, 1 under way", &format!("{second}  upgrading")]
    {
        assert!(shown.contains(words), "{shown}");
    }
    manual("commands", "Ask why it waits").follow(&cluster);
    manual("commands", "Pause and resume").follow(&cluster);
    cluster.wait_message("os", &["looking at the database"]);
    let managers = cluster.kubectl(&["get", "plan", "os", "-o", "json", "--show-managed-fields"]).succeeded();
    let managers: Value = serde_json::from_str(&managers).unwrap();
    let pauses = |entry: &&Value| entry["fieldsV1"].to_string().contains("/paused");
    assert_eq!(
        managers["metadata"]["managedFields"].as_array().unwrap().iter().find(pauses).unwrap()["manager"],
        "usher"
    );
    cluster.release_all();
    cluster.wait_message("os", &["2/3"]);
    let (code, waited) = ask(&cluster, "wait os --timeout 2s");
    assert_eq!((code, &waited["outcome"], cluster.upgrades().len()), (1, &json!("timedOut"), 2));

    manual("commands", "Wait for the end").follow(&cluster);
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2", "n3"]);
    manual("commands", "Run nodes again").follow(&cluster);
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n1", "n2", "n3"]);
    assert!(cluster.upgrades().running().is_empty());
}

#[test]
fn wait_is_not_fooled_by_a_complete_from_before_an_edit_a_rerun_or_a_changed_secret() {
    let cluster = Cluster::with_nodes(1);
    let secret = |key: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"key": key}});
    cluster.apply(secret("one"));
    let mut usher = cluster.usher();
    cluster.apply(plan("os").spec(json!({"secrets": [{"name": "keys", "path": "/keys"}]})));
    let changes: [&dyn Fn(); 4] = [
        &|| cluster.set_version("os", "v2"),
        &|| cluster.annotate("Plan", "os", "run", "again"),
        &|| says(&cluster, "rerun os", 1, &["only requested"]),
        &|| cluster.apply(secret("two")),
    ];
    for (before, change) in changes.into_iter().enumerate() {
        assert_eq!((ask(&cluster, "wait os").0, cluster.upgrades().len()), (0, before + 1));
        usher.terminate();
        change();
        assert!(cluster.status("os").is("Complete"));
        assert_eq!(ask(&cluster, "wait os --timeout 1s").1["outcome"], "timedOut", "after change {before}");
        usher = cluster.usher();
    }
}

#[test]
fn a_stopped_plan_is_bad_news_and_retry_and_skip_move_it_on() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().node("n1").fails(3, "\u{1b}[2Jdisk full"));
    cluster.apply(plan("os").concurrency(2));
    let (code, waited) = ask(&cluster, "wait os");
    assert_eq!((code, &waited["outcome"]), (1, &json!("stopped")));
    let shown = cluster.cli(&["status"]);
    assert_eq!(shown.code, Some(1));
    assert!(shown.stdout.contains("code 3") && shown.stdout.contains("[2Jdisk full"), "{}", shown.stdout);
    let (code, why) = ask(&cluster, "why os n1");
    assert_eq!((code, &why["node"]["standing"]), (1, &json!("failed")));
    assert_eq!(verdict(&why, "standard", "recover", json!("n1"))["verdict"], "stay");
    assert!(why["unblock"][0].as_str().unwrap().contains("usher retry os n1"));

    let (code, retried) = ask(&cluster, "retry os n2");
    assert_eq!((code, &retried["ignored"]), (1, &json!([{"node": "n2", "reason": "it is done"}])));
    manual("failures", "Try again").follow(&cluster);
    assert_eq!((ask(&cluster, "wait os").0, cluster.upgrades().on("n1").len()), (1, 2));
    manual("failures", "Go on without the node").follow(&cluster);
    assert_eq!((ask(&cluster, "wait os").0, cluster.upgrades().len()), (0, 3));
}

#[test]
fn why_gives_every_policys_verdict_to_a_user_who_may_only_read() {
    let cluster = Cluster::start();
    let selected = |name| node(name).label("os", "linux");
    cluster.add_nodes([selected("n1"), selected("n2").taint("gpu", "yes", "NoSchedule"), node("other")]);
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}}));
    cluster.apply(policy("calm", "{stock: settle, config: {for: 1h}}"));
    cluster.apply(policy("trial", "{stock: approval, mode: shadow}"));
    cluster.apply(policy("elsewhere", "{stock: finish-first, plans: [k3s]}"));
    cluster.usher();
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "variables"}}));
    let upgrade = json!({"envFrom": [{"secretRef": {"name": "variables"}}]});
    let secrets = json!({"secrets": [{"name": "keys", "path": "/keys"}], "upgrade": upgrade});
    cluster.apply(plan("os").select("os", "linux").spec(secrets).annotate("requires", "calm,trial"));
    cluster.wait_message("os", &["n1", "calm", "until"]);

    let kinds = "--resource=nodes,pods,configmaps,jobs,plans";
    cluster.kubectl(&["create", "clusterrole", "reader", "--verb=get,list", kinds]).succeeded();
    cluster.kubectl(&["create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader"]).succeeded();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = "reader".into();
    std::fs::write(cluster.scratch("reader"), kubeconfig.to_string()).unwrap();
    let why = |about: &str| ask(&cluster, &format!("--kubeconfig reader why {about}")).1;

    let plan = why("os");
    let reported = cluster.status("os").0["usher"]["waits"].take();
    let settling = reported.as_array().unwrap().iter().find(|wait| wait["policy"] == "calm").unwrap();
    assert_eq!(verdict(&plan, "calm", "release", json!("n1"))["reason"], settling["reason"]);
    assert_eq!(verdict(&plan, "standard", "admit", Value::Null)["verdict"], "hold");
    let shadow = verdict(&plan, "trial", "admit", Value::Null);
    assert_eq!((&shadow["shadow"], &shadow["verdict"]), (&json!(true), &json!("hold")));
    assert!(!plan.to_string().contains("elsewhere") && !plan["unblock"].to_string().contains("approve"), "{plan:#}");
    assert!(plan["unblock"].to_string().contains(settling["reason"]["until"].as_str().unwrap()), "{plan:#}");

    assert_eq!(plan["controllerAlive"], Value::Null);
    says(&cluster, "--kubeconfig reader status", 0, &["Whether a controller is alive is unknown"]);

    let tainted = why("os n2");
    assert_eq!(verdict(&tainted, "standard", "admit", json!("n2"))["verdict"], "pass");
    assert!(tainted["waits"][0]["message"].as_str().unwrap().contains("gpu"), "{tainted:#}");
    let other = why("os other");
    assert_eq!(other["node"]["standing"], "unselected");
    assert!(other["node"]["reason"].as_str().unwrap().contains("nodeSelector"), "{other:#}");
    assert!(cluster.cli(&["--kubeconfig", "reader", "pause", "os"]).failed().contains("the right to patch plans"));
}

#[test]
fn a_rerun_of_all_nodes_keeps_the_policies_order_and_status_watch_follows_it() {
    let cluster = Cluster::start();
    cluster.add_nodes([("n1", "c"), ("n2", "b"), ("n3", "a")].map(|(name, zone)| node(name).label("zone", zone)));
    cluster.apply(policy("zones", "{stock: lanes, config: {groupLabel: zone}}"));
    cluster.usher();
    cluster.apply(plan("os").concurrency(3).annotate("requires", "zones"));
    cluster.wait_complete("os", "v1");
    let mut watch = cluster
        .command(usher_binary())
        .args(["status", "--watch", "-o", "json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut states = lines
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["plans"][0]["progress"]["state"].take());
    assert_eq!(states.next().unwrap(), "complete");

    cluster.script(Script::any().held());
    assert_eq!(ask(&cluster, "rerun os").1["nodes"], json!(["n1", "n2", "n3"]));
    assert!(states.any(|state| state == "rolling"));
    cluster.release_all();
    assert!(states.any(|state| state == "complete"));
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert_eq!(cluster.upgrades().nodes(), ["n3", "n2", "n1", "n3", "n2", "n1"]);
}

#[test]
fn a_wrong_name_is_bad_input_that_says_what_there_is_and_kubectl_finds_the_plugin() {
    let cluster = Cluster::with_nodes(1);
    assert!(cluster.cli(&["status"]).failed().contains("is usher installed"));
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    for (args, words) in [
        (&["why", "so"][..], "it has os"),
        (&["pause", "../os"], "there is no Plan"),
        (&["skip", "os", "n9"], "there is no node"),
        (&["wait", "os", "--timeout", "soon"], "--timeout"),
        (&["rerun", "os", "-l", "a in b"], "a in b"),
        (&["approve", "os", "a,b"], "argument of its own"),
        (&["approve", "os", "bd"], "no node has the name"),
        (&["status", "--context", "nowhere"], "nowhere"),
    ] {
        let Output { code, stderr, .. } = cluster.cli(args);
        assert!(code == Some(2) && stderr.contains(words), "{args:?} gave {code:?}: {stderr}");
    }

    let hash = cluster.status("os").hash().to_owned();
    cluster.label_node("n1", "pool", "db");
    cluster.annotate("Plan", "os", "approve", "0ld,0ld/n1");
    assert_eq!(ask(&cluster, "approve os --if-version v2").0, 1);
    assert_eq!(ask(&cluster, "approve os db --if-version v1").0, 0);
    assert_eq!(ask(&cluster, "approve os").0, 0);
    let approvals = &cluster.get("Plan", "os")["metadata"]["annotations"]["usher.upgrade.cattle.io/approve"];
    assert_eq!(*approvals, format!("{hash},{hash}/db"));

    let plugin =
        r#"ln -s "$(command -v usher)" kubectl-usher; PATH="$PWD:$PATH" kubectl usher status -n system-upgrade"#;
    assert!(cluster.shell(plugin).succeeded().contains("1/1 done"));
    let proxied = "HTTPS_PROXY=http://127.0.0.1:9 NO_PROXY= no_proxy= usher status";
    assert!(cluster.shell(proxied).succeeded().contains("1/1 done"), "this machine is reached without a proxy");
    let complete = r#"source <(usher completions bash); COMP_WORDS=(usher sim) COMP_CWORD=1; _usher usher sim usher; echo $COMPREPLY"#;
    assert_eq!(cluster.shell(&format!("bash -c '{complete}'")).succeeded().trim(), "simulate");
}
