//! `usher policy`: from a new crate to a policy in force.

use std::path::Path;
use std::process::Command;

use usher_tests::*;

use crate::policies::site_module;

/// Runs a command in a folder, with no cluster and no network. The dependencies stay built from run to run.
fn offline(program: impl AsRef<std::ffi::OsStr>, folder: &Path, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(line.split(' ')).current_dir(folder).env("KUBECONFIG", "/no/such/kubeconfig");
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("new-policy");
    command.env("CARGO_NET_OFFLINE", "true").env("CARGO_TARGET_DIR", target).env("CARGO_PROFILE_DEV_DEBUG", "false");
    command
}

#[track_caller]
fn usher_in(folder: &Path, line: &str) -> Output {
    Output::of(&mut offline(usher_binary(), folder, &format!("policy {line}")), "")
}

#[track_caller]
fn assert_exits(output: Output, code: i32, words: &str) {
    assert!(output.code == Some(code) && format!("{}{}", output.stdout, output.stderr).contains(words), "{output:#?}");
}

fn parsed(text: String) -> Value {
    serde_saphyr::from_str(&text).unwrap()
}

fn edit(file: &Path, old: &str, new: &str) {
    let text = std::fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{text}");
    std::fs::write(file, text.replace(old, new)).unwrap();
}

#[track_caller]
fn assert_has_no_local_path(folder: &Path, author: &Path, dependency: &str) {
    let text = String::from_utf8_lossy(&std::fs::read(folder.join("policy.wasm")).unwrap()).into_owned();
    assert!(text.contains(dependency), "a dependency's panics name its files");
    let home = std::env::home_dir().unwrap();
    for path in [author, repository(), &home.join(".cargo"), Path::new("registry/src"), Path::new("lib/rustlib")] {
        assert!(!text.contains(path.to_str().unwrap()), "the module names {}", path.display());
    }
}

#[test]
fn any_crate_is_built_with_overflow_checks_and_its_own_flags_and_names_no_dependency_by_its_path() {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path().join("old");
    for name in ["old", "helper"] {
        Output::of(&mut offline(env!("CARGO"), outside.path(), &format!("new --lib --vcs none {name}")), "")
            .succeeded();
    }
    let more =
        "[dependencies]\nhelper.path = '../helper'\n[lib]\ncrate-type = ['cdylib']\n[profile.release]\ndebug = true";
    edit(&folder.join("Cargo.toml"), "[dependencies]", more);
    std::fs::write(outside.path().join("helper/src/lib.rs"), "pub fn less(n: u32) -> u32 { n - 1 }").unwrap();
    let code = "#[cfg(mine)] #[unsafe(no_mangle)] extern \"C\" fn less(n: u32) -> u32 { helper::less(n) }";
    std::fs::write(folder.join("src/lib.rs"), code).unwrap();
    for variable in ["RUSTFLAGS", "CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS"] {
        let mut build = offline(usher_binary(), &folder, "policy build");
        build.env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS").env(variable, "--cfg mine");
        assert_exits(Output::of(&mut build, ""), 1, "is not a policy");
        assert_has_no_local_path(&folder, outside.path(), "helper/src/lib.rs");
    }
}

#[test]
fn update_refreshes_the_copy_of_the_sdk_and_loses_no_edit() {
    let outside = tempfile::tempdir().unwrap();
    let (folder, copy) = (outside.path(), outside.path().join("vendor/usher-sdk"));
    assert_exits(usher_in(folder, "update"), 2, "usher policy new");
    usher_in(folder, "new . --name racks").succeeded();
    let read = |path: &str| std::fs::read_to_string(folder.join("vendor").join(path)).unwrap();
    let (lib, sums) = (read("usher-sdk/src/lib.rs"), read("usher-sdk/SHA256SUMS"));
    std::fs::write(copy.join("src/lib.rs"), lib.replace('\n', "\r\n")).unwrap();
    assert_exits(usher_in(folder, "update"), 0, "is up to date");

    // An earlier release had another lib.rs, and a file that has gone since.
    let empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    ["src/lib.rs", "src/gone.rs"].iter().for_each(|path| std::fs::write(copy.join(path), "").unwrap());
    std::fs::write(copy.join("SHA256SUMS"), format!("{sums}{empty}  src/lib.rs\n{empty}  src/gone.rs\n")).unwrap();
    assert_exits(usher_in(folder, "update"), 0, "is now the SDK of usher");
    assert!(read("usher-sdk/src/lib.rs") == lib && !copy.join("src/gone.rs").exists());
    assert_eq!(folder.join("vendor").read_dir().unwrap().count(), 1);

    ["src/lib.rs", "src/mine.rs"].iter().for_each(|path| std::fs::write(copy.join(path), "// mine").unwrap());
    assert_exits(usher_in(folder, "update"), 1, "edits of yours: src/lib.rs and src/mine.rs");
    assert_eq!(read("usher-sdk/src/lib.rs"), "// mine");
    assert_exits(usher_in(folder, "update --force"), 0, "usher-sdk.old1");
    assert_eq!([read("usher-sdk/src/lib.rs"), read("usher-sdk.old1/src/mine.rs")], [&lib, "// mine"]);

    // 0.1.0 wrote no digests.
    std::fs::remove_file(copy.join("SHA256SUMS")).unwrap();
    std::fs::write(copy.join("src/lib.rs"), "// whose?").unwrap();
    assert_exits(usher_in(folder, "update"), 0, "cannot tell whether it was edited");
    assert_eq!([read("usher-sdk/SHA256SUMS"), read("usher-sdk.old2/src/lib.rs")], [&sums, "// whose?"]);
}

#[test]
fn a_new_crate_outside_the_checkout_passes_its_tests_and_fails_them_when_its_rule_is_wrong() {
    let outside = tempfile::tempdir().unwrap();
    usher_in(outside.path(), "new My_Racks").succeeded();
    let folder = outside.path().join("My_Racks");
    assert_exits(Output::of(&mut offline(env!("CARGO"), &folder, "test"), ""), 0, "1 passed");

    let built = parsed(usher_in(&folder, "build -o json").succeeded());
    assert_eq!((&built["name"], &built["hooks"]), (&json!("my-racks"), &json!(["admit"])));
    assert_eq!(built["bytes"], folder.join("policy.wasm").metadata().unwrap().len());
    assert_exits(usher_in(&folder, "test"), 0, "1 scenario passed");
    assert_exits(usher_in(&folder, "inspect ."), 0, "rackLabel (text; default rack)");

    // All nodes lack this label, and so make one rack.
    std::fs::write(folder.join("policy.yaml"), "# mine\nconfig: {rackLabel: row}\n").unwrap();
    edit(&folder.join("scenarios/racks.yaml"), "maxAtOnce: 2", "maxAtOnce: 1");
    usher_in(&folder, "test").succeeded();
    let config_map = parsed(usher_in(&folder, "install . --dry-run").succeeded());
    assert_eq!(config_map["metadata"]["name"], "my-racks");
    assert_eq!(config_map["data"]["policy.yaml"], "# mine\nconfig: {rackLabel: row}\n");

    let rule = folder.join("src/lib.rs");
    edit(&rule, "busy.of(node) > 0", "busy.of(node) > [0][busy.of(node) as usize]");
    assert_exits(usher_in(&folder, "test"), 1, "in admit it panicked: index out of bounds");
    let unchecked = "[profile.release.package.usher-policy-my-racks]\noverflow-checks = false\n[workspace]";
    edit(&folder.join("Cargo.toml"), "[workspace]", unchecked);
    edit(&rule, "[0][busy.of(node) as usize]", "0 - busy.of(node)");
    assert_exits(usher_in(&folder, "test"), 1, "attempt to subtract with overflow (src/lib.rs:");
    assert_has_no_local_path(&folder, outside.path(), "serde_json-");
    edit(&rule, "0 - busy.of(node)", "nothing");
    assert_exits(usher_in(&folder, "build"), 1, "cannot find value `nothing`");
    assert_exits(usher_in(outside.path(), "new My_Racks"), 2, "exists already");
    assert!(std::fs::read_to_string(rule).unwrap().contains("nothing"));
}

#[test]
fn a_scenario_can_give_the_module_a_manifest_of_its_own_and_an_unmet_expectation_is_bad_news() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("site.wasm"), site_module()).unwrap();
    std::fs::create_dir(folder.path().join("scenarios")).unwrap();
    for (name, manifest) in [("a", "config: {slots: 2}"), ("b", "config: {slots: 3}"), ("c", "config: {slot: 2}")] {
        let expect = if name == "c" { json!({"outcome": "stuck"}) } else { json!({"maxAtOnce": 2}) };
        let scenario =
            json!({"apiVersion": "usher.upgrade.cattle.io/v1", "kind": "Scenario", "nodes": 4, "expect": expect});
        let text = format!("{scenario}\n---\n{}\n---\n{}\n", plan("os").concurrency(4).0, policy("pace", manifest));
        std::fs::write(folder.path().join(format!("scenarios/{name}.yaml")), text).unwrap();
    }
    let output = usher_in(folder.path(), "test --module site.wasm -o json");
    assert_eq!(output.code, Some(1), "{output:#?}");
    let played = &parsed(output.stdout)["scenarios"];
    assert_eq!([0, 1, 2].map(|at| played[at]["passed"].clone()), [true, false, false]);
    assert_eq!(played[1]["faults"], json!(["maxAtOnce: expected at most 2, got 3"]));
    assert!(played[2]["faults"][0].as_str().unwrap().contains("did you mean `slots`?"), "{played}");
}

#[test]
fn a_rust_without_the_wasm_target_is_told_the_command_that_installs_it() {
    let folder = tempfile::tempdir().unwrap();
    assert_exits(usher_in(folder.path(), "build"), 2, "usher policy new");
    usher_in(folder.path(), "new . --name racks").succeeded();
    // Stands in for a rustc whose folder for the target does not exist.
    let mut build = offline(usher_binary(), folder.path(), "policy build");
    assert_exits(Output::of(build.env("RUSTC", "echo"), ""), 2, "rustup target add wasm32-unknown-unknown");
}

#[test]
fn a_bad_module_or_setting_is_refused_before_any_cluster_is_looked_for() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("junk.wasm"), "junk").unwrap();
    for (line, words) in [
        ("install junk.wasm", "not WebAssembly"),
        ("install setle", "did you mean settle?"),
        ("install settle --set fr=5m", "did you mean `for`?"),
        ("install settle --set for", "write KEY=VALUE"),
        ("install settle --set for=5m --plans OS", "no Plan can be called"),
        ("install settle --set for=5m --replaces windows", "did you mean window?"),
        ("install settle --set for=5m --name standard", "built-in policy"),
        ("install settle --set for=5m --name ../x", "cannot be called"),
        ("install standard --name again", "always on"),
        ("install .", "usher policy build"),
        ("inspect junk.wasm", "not WebAssembly"),
    ] {
        assert_exits(usher_in(folder.path(), line), 2, words);
    }
}

#[test]
fn a_dry_run_needs_no_cluster_and_prints_a_config_map_that_the_controller_loads() {
    let cluster = Cluster::start();
    let (folder, mut module) = (cluster.scratch(""), site_module());
    // A custom section of 512 KiB, which `kubectl apply` would not take uncompressed.
    module.extend([0, 0x80, 0x80, 0x20].into_iter().chain(std::iter::repeat_n(0, 512 << 10)));
    std::fs::write(folder.join("big_one.wasm"), module).unwrap();
    let line = "install big_one.wasm --dry-run --plans os,k3s-* --set first=10,n2 --set slots=2 --shadow --priority -1";
    let printed = usher_in(&folder, line).succeeded();
    cluster.kubectl_apply(&printed).succeeded();

    let config_map = cluster.get("configmap", "big-one");
    assert!(config_map["binaryData"]["policy.wasm.gz"].is_string());
    let config = json!({"first": ["10", "n2"], "slots": 2});
    let manifest = json!({"plans": ["os", "k3s-*"], "mode": "shadow", "priority": -1, "config": config});
    assert_eq!(parsed(config_map["data"]["policy.yaml"].as_str().unwrap().into()), manifest);
    cluster.usher();
    eventually("it is loaded", || listed(&cluster, "big-one")["state"] == "loaded");
}

fn listed(cluster: &Cluster, name: &str) -> Value {
    let list = parsed(cluster.cli(&["policy", "list", "-o", "json"]).stdout);
    list["policies"].as_array().unwrap().iter().find(|policy| policy["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn a_policy_is_in_force_when_install_returns_and_lets_go_when_it_is_removed() {
    let cluster = Cluster::with_nodes(3);
    std::fs::write(cluster.scratch("pace.wasm"), site_module()).unwrap();
    let usher = |line: &str| cluster.shell(&format!("usher policy {line}"));
    assert_exits(usher("install pace.wasm --set slots=2 --timeout 1s"), 1, "no usher controller is running");
    assert_eq!(listed(&cluster, "pace")["state"], "pending");

    cluster.usher();
    cluster.patch("configmap", "pace", json!({"metadata": {"annotations": {"owner": "platform"}}}));
    assert_exits(usher("install pace.wasm --set slots=1 --plans 'o*'"), 0, "selects no Plan yet");
    assert_eq!(cluster.get("configmap", "pace")["metadata"]["annotations"]["owner"], "platform");
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_message("os", &["pace", "allows 1 at once"]);
    let digest = cluster.shell("sha256sum pace.wasm").succeeded()[..64].to_owned();
    let pace = listed(&cluster, "pace");
    assert_eq!([&pace["state"], &pace["digest"], &pace["plans"]], [&json!("loaded"), &json!(digest), &json!(["os"])]);
    assert_exits(usher("inspect pace"), 0, r#"{"slots":1}"#);

    cluster.apply(module_policy("junk", "plans: [other]", b"junk"));
    eventually("junk is broken", || listed(&cluster, "junk")["state"] == "broken");
    assert_exits(usher("list"), 1, "junk: its module is not WebAssembly");

    cluster.kubectl(&["-n", NAMESPACE, "create", "configmap", "settings", "--from-literal=a=b"]).succeeded();
    assert_exits(usher("install pace.wasm --name settings"), 2, "is not a policy");
    assert_exits(usher("remove settings"), 2, "there is no policy");
    assert_eq!(cluster.get("configmap", "settings")["data"], json!({"a": "b"}));
    assert_exits(usher("remove standard"), 2, "built in");
    usher("remove junk && usher policy remove pace").succeeded();
    cluster.wait_upgrades("os", 3);
    assert_eq!(usher("list").succeeded().lines().count(), 2, "the head, and standard");
}

#[test]
fn the_manuals_commands_and_role_work_as_written() {
    let cluster = Cluster::start();
    cluster.usher();
    manual("policy-reference", "Commands").follow(&cluster);
    assert!(!cluster.exists("configmap", "calm"));

    manual("security", "Who may write what").follow(&cluster);
    cluster.kubectl(&["-n", NAMESPACE, "create", "rolebinding", "team", "--role=edit-calm", "--user=team"]).succeeded();
    let may_update = |name: &str| {
        cluster.kubectl(&["-n", NAMESPACE, "auth", "can-i", "update", &format!("configmap/{name}"), "--as=team"]).code
    };
    eventually("the role counts", || may_update("calm") == Some(0));
    assert_eq!(may_update(&format!("{CONTROLLER_NAME}-ledger")), Some(1));
}

#[test]
fn a_policy_that_was_applied_without_its_label_is_pointed_out() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.apply(policy("seen", "stock: one-at-a-time"));
    let mut unseen = policy("unseen", "stock: settle");
    unseen["metadata"]["labels"] = json!({});
    cluster.apply(unseen);
    for command in [&["policy", "list"][..], &["check", "--live"]] {
        let output = cluster.cli(command);
        let said = format!("{}{}", output.stdout, output.stderr);
        assert!(said.contains("unseen") && said.matches("add the label").count() == 1, "{said}");
    }
}
