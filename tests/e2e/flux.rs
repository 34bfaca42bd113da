//! What usher's commands and the manual's put on a Plan survives Flux.

use usher_tests::*;

const PREFIX: &str = "usher.upgrade.cattle.io/";
const FLUX: &str = "kustomize-controller";

/// As kustomize-controller does: it takes over the fields of every manager whose name begins with `kubectl`, and then
/// applies what Git has, which removes the rest of them.
pub fn reconcile(cluster: &Cluster, plan: &PlanBuilder) {
    let name = plan.0["metadata"]["name"].as_str().unwrap();
    if let Some(entries) = cluster.get("Plan", name)["metadata"]["managedFields"].as_array() {
        let is_taken = |entry: &Value| {
            let manager = entry["manager"].as_str().unwrap();
            entry["subresource"].is_null()
                && ["kubectl", "before-first-apply", FLUX].iter().any(|it| manager.starts_with(it))
        };
        let (taken, mut kept): (Vec<Value>, Vec<Value>) = entries.iter().cloned().partition(is_taken);
        let mut own = taken[0].clone();
        taken.iter().for_each(|entry| unite(&mut own["fieldsV1"], &entry["fieldsV1"]));
        (own["manager"], own["operation"]) = (FLUX.into(), "Apply".into());
        kept.push(own);
        cluster.patch("Plan", name, json!({"metadata": {"managedFields": kept}}));
    }
    let apply = ["apply", "--server-side", "--force-conflicts", "--field-manager", FLUX, "-f", "-"];
    Output::of(cluster.command("kubectl").args(apply), &plan.0.to_string()).succeeded();
}

fn unite(fields: &mut Value, more: &Value) {
    for (key, inner) in more.as_object().unwrap() {
        unite(fields.as_object_mut().unwrap().entry(key).or_insert(json!({})), inner);
    }
}

fn annotation(cluster: &Cluster, key: &str) -> Value {
    cluster.get("Plan", "os")["metadata"]["annotations"][format!("{PREFIX}{key}")].take()
}

#[test]
fn a_pause_and_an_approval_survive_also_where_kubectl_wrote_the_same_first() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    let in_git = plan("os").concurrency(0);
    reconcile(&cluster, &in_git);
    let pause_with_kubectl = || cluster.kubectl(&["annotate", "plan", "os", &format!("{PREFIX}paused=db")]).succeeded();
    pause_with_kubectl();
    reconcile(&cluster, &in_git);
    assert_eq!(annotation(&cluster, "paused"), Value::Null);

    pause_with_kubectl();
    cluster.cli(&["pause", "os", "--reason", "db"]).succeeded();
    cluster.cli(&["approve", "os"]).succeeded();
    reconcile(&cluster, &in_git);
    assert!(annotation(&cluster, "paused") == "db" && annotation(&cluster, "approve").is_string());

    cluster.cli(&["resume", "os"]).succeeded();
    assert_eq!(annotation(&cluster, "paused"), Value::Null);
    cluster.cli(&["pause", "os", "--reason", "again"]).succeeded();
    reconcile(&cluster, &in_git);
    assert_eq!(annotation(&cluster, "paused"), "again");
}

#[test]
fn whatever_the_manual_puts_on_a_plan_with_kubectl_survives() {
    let cluster = Cluster::start();
    cluster.usher();
    let pages = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    let text: String = pages.filter_map(|page| std::fs::read_to_string(page).ok()).collect();
    let mut tried = 0;
    for command in text.replace("\\\n", " ").split(['\n', '`']).filter(|line| line.starts_with("kubectl ")) {
        let words = Vec::from_iter(command.split_whitespace());
        let verb = words.windows(2).position(|pair| matches!(pair, ["annotate" | "label", "plan" | "plans"]));
        let Some(verb) = verb.filter(|_| !command.ends_with('-')) else { continue };
        let in_git = plan(&format!("plan-{tried}"));
        let name = in_git.0["metadata"]["name"].as_str().unwrap();
        let command = [&words[..verb + 2], &[name], &words[verb + 3..]].concat().join(" ");
        let written = || ["annotations", "labels"].map(|key| cluster.get("Plan", name)["metadata"][key].take());
        reconcile(&cluster, &in_git);
        cluster.shell(&command).succeeded();
        let before = written();
        reconcile(&cluster, &in_git);
        assert_eq!(written(), before, "add --field-manager=usher to {command}");
        tried += 1;
    }
    assert!(tried >= 3);
}
