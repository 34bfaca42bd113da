//! `usher check`, on files and on a cluster.

use std::process::Command;

use usher_tests::*;

const PLAN: &str = "\
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: os
spec:
  version: v1.2.3
  concurrency: 1
  nodeSelector: {}
  serviceAccountName: system-upgrade
  upgrade:
    image: example/upgrade
";

const POLICY: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: calm
  labels:
    usher.upgrade.cattle.io/policy: 'true'
data:
  policy.yaml: |
    stock: settle
    plans: [os]
    config:
      for: 5m
";

/// What system-upgrade-controller answers for `PLAN`.
const SUC_HASH: &str = "baca2055be3ac3fb4debebc2713d15affbdbb275cee40cea58ca6ae3";

pub fn check(flags: &[&str], input: &str) -> Output {
    Output::of(Command::new(usher_binary()).env_clear().args(["check", "-"]).args(flags), input)
}

pub fn report(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

#[test]
fn a_sound_plan_passes_and_shows_its_hash() {
    assert_eq!(
        check(&[], PLAN).succeeded(),
        "Plan os: valid, version v1.2.3\n1 Plan, 0 policies: 0 errors, 0 warnings\n"
    );
    let report = report(&check(&["-o", "json"], PLAN));
    assert_eq!((&report["ok"], &report["plans"][0]["hash"]), (&json!(true), &json!(SUC_HASH)));
}

#[test]
fn the_manuals_example_prints_what_the_manual_shows() {
    let example = manual("check", "An example");
    let printed = check(&[], example.blocks("yaml")[0]).succeeded();
    assert_eq!(printed.replace("<stdin>", "os.yaml"), example.blocks("text")[0]);
}

#[test]
fn the_plan_references_example_passes_and_rolls_out_again_when_its_script_changes() {
    let example = manual("plans", "An example");
    check(&["--strict"], example.blocks("yaml")[0]).succeeded();
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    example.follow(&cluster);
    cluster.wait_complete("os", "24.04");
    assert_eq!(cluster.node_label("n1", "example.com/os").as_deref(), Some("24.04"));
    example.replace("apt-get update && ", "").follow(&cluster);
    let upgrades = cluster.wait_upgrades("os", 4);
    assert!(upgrades.iter().all(|run| run.image == "ubuntu:24.04" && run.cordoned));
}

#[test]
fn misspelt_fields_and_a_timeout_in_nanoseconds_are_warnings_with_their_remedy() {
    let plan = format!("{PLAN}    env: []\n  drain:\n    deleteEmptyDirData: true\n    timeout: 900\n");
    let text = check(&[], &plan).succeeded();
    for part in [
        "did you mean envs?",
        "<stdin>:12:5",
        "did you mean deleteEmptydirData?",
        "write 900s",
        "15 |     timeout: 900",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert_eq!(check(&["--strict"], &plan).code, Some(1));
}

#[test]
fn what_is_legal_and_unlikely_to_be_meant_is_a_warning() {
    let annotated = |annotation: &str| format!("  name: os\n  annotations: {{{annotation}}}");
    for (from, to, expected) in [
        ("  concurrency: 1\n", String::new(), "spec.concurrency is missing"),
        ("  nodeSelector: {}\n", String::new(), "write {} to select them all"),
        ("example/upgrade", "os:${TAG}".to_owned(), "holds a placeholder"),
        ("example/upgrade", "os@sha256:00:v1".to_owned(), "cannot be pulled"),
        ("  upgrade:", "  before: {image: a, command: [chroot, /host, sync]}\n  upgrade:".to_owned(), "has no /host"),
        ("example/upgrade", "a\n    args: [$(SYSTEM_UPGRADE_NODE_ADDRESS)]".to_owned(), "set runsOn: cluster"),
        ("  name: os", annotated("usher.upgrade.cattle.io/pause: x"), "did you mean usher.upgrade.cattle.io/paused?"),
        ("  name: os", annotated("usher.upgrade.cattle.io/roll-on: 'true'"), "write spec"),
        ("  name: os", annotated("usher.upgrade.cattle.io/urgent: 'true'"), "write the version that is urgent"),
        ("  name: os", annotated("usher.upgrade.cattle.io/urgnet: v1"), "did you mean usher.upgrade.cattle.io/urgent?"),
        ("  name: os", annotated("usher.upgrade.cattle.io/waive: 'skew, qorum'"), "\"qorum\" in"),
        ("  name: os", annotated("upgrade.cattle.io/digest: 'spec.cordon, spec.upgrade'"), "has a space in it"),
        (
            "spec:\n  version: v1.2.3",
            "status: {latestVersion: stable}\nspec:\n  channel: https://channel.invalid/stable".to_owned(),
            "own URL",
        ),
        ("kind: Plan", "kind: Plan\nkind: Plan".to_owned(), "put a line of --- between objects"),
    ] {
        let problems = report(&check(&["-o", "json"], &PLAN.replace(from, &to)))["problems"].take();
        let [problem] = &problems.as_array().unwrap()[..] else { panic!("{to}: {problems}") };
        assert!(
            problem["severity"] == "warning" && problem["message"].as_str().unwrap().contains(expected),
            "{problem}"
        );
    }
}

#[test]
fn every_fault_is_an_error_at_its_line_and_exits_with_1() {
    let faulty = format!("{PLAN}  postCompleteDelay: 7d\n  window: {{days: [mo], startTime: '25:00', endTime: '1'}}\n");
    let input =
        [faulty, PLAN.replace("v1.2.3", "1.30").replace(": os", ": b"), PLAN.replace("io/v1", "io/v2")].join("---\n");
    let output = check(&["-o", "json"], &input);
    let problems = report(&output)["problems"].take();
    let lines: Vec<_> = problems.as_array().unwrap().iter().map(|problem| problem["line"].as_u64().unwrap()).collect();
    assert_eq!((output.code, lines), (Some(1), vec![12, 13, 20, 27]), "{problems}");
}

#[test]
fn a_policy_is_loaded_in_the_sandbox_and_its_fault_is_shown_at_its_line() {
    let sound = format!("{POLICY}---\n{PLAN}");
    assert!(check(&[], &sound).succeeded().contains("policy calm: valid; selects os"));
    assert!(check(&[], &sound.replace("[os]", "[other]")).succeeded().contains("selects none of the Plans"));
    for (from, to, line, expected) in [
        ("stock: settle", "stock: setle", 9, "did you mean settle?"),
        ("plans:", "plan:", 10, "did you mean plans?"),
        ("for: 5m", "for: soon", 12, "soon"),
        ("for: 5m", "fro: 5m", 12, "fro"),
        ("for: 5m", "for: 5m: 6m", 12, "not YAML"),
        ("'true'", "true", 6, "write \"true\""),
        ("'true'", "'yes'", 6, "write \"true\""),
        ("io/policy:", "io/polcy:", 5, "usher would not see it"),
        ("policy.yaml", "policy.yml", 7, "did you mean policy.yaml?"),
    ] {
        let output = check(&["-o", "json"], &POLICY.replace(from, to));
        let problem = &report(&output)["problems"][0];
        assert_eq!((output.code, &problem["line"]), (Some(1), &json!(line)), "{problem}");
        assert!(problem["message"].as_str().unwrap().contains(expected), "{problem}");
    }
    let junk = check(&[], &format!("{}\n---\n{PLAN}", module_policy("junk", "", b"not a module")));
    assert!(junk.code == Some(1) && junk.stdout.contains("policy junk: invalid; would hold os"), "{junk:?}");
}

#[test]
fn a_name_that_just_misses_a_policy_and_a_server_plan_that_is_not_there_are_warnings() {
    let requiring = |name| format!("{POLICY}---\n{}", plan("os").annotate("requires", name).0);
    assert!(check(&[], &requiring("clam")).succeeded().contains("did you mean calm?"));
    check(&["--strict"], &requiring("one-in-the-cluster")).succeeded();
    let agents = |servers| {
        plan("agents").spec(json!({"prepare": {"image": "rancher/k3s-upgrade", "args": ["prepare", servers]}})).0
    };
    assert!(check(&[], &format!("{PLAN}---\n{}", agents("servers"))).succeeded().contains("waits for Plan servers"));
    check(&["--strict"], &format!("{PLAN}---\n{}", agents("os"))).succeeded();
    check(&["--strict"], &agents("servers").to_string()).succeeded();
    for prepare in
        [json!({"image": "example/firmware"}), json!({"image": "rancher/k3s-upgrade", "command": ["/fw.sh"]})]
    {
        let other = PlanBuilder(agents("bios")).spec(json!({"prepare": prepare})).0;
        check(&["--strict"], &format!("{PLAN}---\n{other}")).succeeded();
    }
}

#[test]
fn a_plan_with_neither_version_nor_channel_is_not_called_valid() {
    let output = check(&["-o", "json"], &PLAN.replace("version: v1.2.3", "version: ''"));
    assert_eq!((output.code, &report(&output)["plans"][0]["valid"]), (Some(1), &json!(false)));
}

#[test]
fn input_that_cannot_be_read_or_holds_nothing_exits_with_2() {
    let output = check(&["no-such-file.yaml"], PLAN);
    assert!(
        output.code == Some(2)
            && output.stdout.contains("no-such-file.yaml")
            && output.stdout.contains("Plan os: valid")
    );
    assert_eq!(check(&[], "a: [").code, Some(2));
    let output = check(&[], "apiVersion: v1\nkind: Service\n");
    assert!(output.code == Some(2) && output.stderr.contains("no Plan and no policy"), "{output:?}");
}

#[test]
fn nodes_among_the_files_show_what_is_left_and_which_taint_is_in_the_way() {
    let label = "plan.upgrade.cattle.io/os";
    let nodes = [
        node("done").label(label, SUC_HASH),
        node("off").label(label, "disabled"),
        node("gpu").taint("gpu", "yes", "NoSchedule"),
    ];
    let input = format!("{PLAN}---\n{}", json!({"kind": "List", "items": nodes.map(|node| node.0)}));
    let text = check(&[], &input).succeeded();
    assert!(
        text.contains("1 of 2 nodes done; still to upgrade: gpu") && text.contains("taint gpu=yes:NoSchedule"),
        "{text}"
    );
}

#[test]
fn live_says_whether_a_switch_would_upgrade_a_node_again_and_names_plans_elsewhere() {
    let cluster = Cluster::with_nodes(2);
    cluster.apply_file("deploy/crd.yaml");
    eventually("Plans can be applied", || cluster.try_apply(PLAN).is_ok());
    cluster.apply(PLAN.replace("name: os", "{name: stray, namespace: default}"));
    let suc_has_done = |hash: &str| {
        let status = json!({"status": {"latestVersion": "v1.2.3", "latestHash": hash}}).to_string();
        cluster.kubectl(&["patch", "plan", "os", "--subresource=status", "--type=merge", "-p", &status]).succeeded();
        cluster.label_node("n1", "plan.upgrade.cattle.io/os", hash);
    };

    suc_has_done(SUC_HASH);
    let text = cluster.cli(&["check", "--live"]).succeeded();
    for part in ["No node would be upgraded again", "1 of 2 nodes done; still to upgrade: n2", "Plan default/stray"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }

    cluster.annotate("Plan", "os", "run", "1");
    let output = cluster.cli(&["check", "--live"]);
    assert!(output.code == Some(1) && output.stdout.contains("would upgrade n1 again: the annotation"), "{output:?}");
    cluster.annotate("Plan", "os", "run", None);
    let rerunning = PLAN.replace("name: os", "{name: os, annotations: {usher.upgrade.cattle.io/run: again}}");
    std::fs::write(cluster.scratch("plan.yaml"), rerunning).unwrap();
    let output = cluster.cli(&["check", "--live", "plan.yaml"]);
    assert!(output.code == Some(1) && output.stdout.contains("would upgrade n1 again"), "{output:?}");

    suc_has_done("0123");
    let output = cluster.cli(&["check", "--live", "-o", "json"]);
    let nodes = json!({"selected": 2, "done": 0, "pending": ["n2"], "again": ["n1"]});
    assert_eq!((output.code, &report(&output)["plans"][0]["nodes"]), (Some(1), &nodes));

    cluster.patch("Plan", "os", json!({"spec": {"secrets": [{"name": "script", "path": ""}]}}));
    let output = cluster.cli(&["check", "--live"]);
    assert!(
        output.stdout.contains("Secret script is missing") && !output.stdout.contains("No node would"),
        "{output:?}"
    );
}

#[test]
fn a_notifier_is_read_as_the_controller_would_and_its_address_is_not_shown() {
    let check = |settings: &str| {
        let metadata = json!({"name": "chat", "labels": {"usher.upgrade.cattle.io/notify": "true"}});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"notify.yaml": settings}});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hook"}, "stringData": {"address": "x"}});
        Output::of(Command::new(usher_binary()).args(["check", "-"]), &format!("{map}\n{secret}"))
    };
    check("{format: slack, addressSecret: elsewhere}").succeeded();
    for (settings, words) in [
        ("{format: slak, addressSecret: hook}", "did you mean slack"),
        ("{format: slack, addressSecret: hook}", "notifier chat: Secret hook is not offered"),
        ("{format: slack, address: 'https://example.org/hunter2'}", "an address is a credential"),
    ] {
        let Output { code, stdout, .. } = check(settings);
        assert!(code == Some(1) && stdout.contains(words) && !stdout.contains("hunter2"), "{stdout}");
    }
}
