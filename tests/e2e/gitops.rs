//! What kstatus, and the manual's checks for Flux and Argo CD, say of a Plan in each of its states.

use std::fs;
use std::time::{Duration, Instant};

use usher_tests::*;

const LEDGER: &str = "system-upgrade-controller-ledger";

/// By kstatus, by Flux's expressions, by Argo CD, and by Argo CD when it waits.
type Verdicts = [&'static str; 4];
const UNSEEN: Verdicts = ["InProgress", "InProgress", "Progressing", "Progressing"];
const ROLLING: Verdicts = ["Current", "InProgress", "Healthy", "Progressing"];
const COMPLETE: Verdicts = ["Current", "Current", "Healthy", "Healthy"];
const STALLED: Verdicts = ["Failed", "Failed", "Degraded", "Degraded"];

/// Has the API server refuse a label `ask` with the verdict that Flux would reach: it compares the generations, and then
/// tries the expressions in this order.
fn install_flux_expressions(cluster: &Cluster) {
    let kustomization = Objects::from(manual("gitops", "Wait for a rollout in Flux").blocks("yaml")[0]).0.remove(0);
    let holds = |name: &str| {
        let expression = kustomization["spec"]["healthCheckExprs"][0][name].as_str().unwrap();
        format!("[dyn(object.metadata)].all(metadata, [dyn(object.status)].all(status, {expression}))")
    };
    let verdict = format!(
        "object.status.observedGeneration != object.metadata.generation || {} ? 'InProgress' : {} ? 'Failed' : {} ? 'Current' : 'InProgress'",
        holds("inProgress"),
        holds("failed"),
        holds("current"),
    );
    let object = |kind: &str, spec: Value| {
        let api_version = "admissionregistration.k8s.io/v1";
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "flux"}, "spec": spec}).to_string()
    };
    let plans = json!({"apiGroups": ["upgrade.cattle.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["plans"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [plans], "objectSelector": {"matchLabels": {"ask": "flux"}}},
        "validations": [{"expression": "false", "messageExpression": format!("'verdict ' + ({verdict})")}],
    });
    cluster.kubectl_apply(&object("ValidatingAdmissionPolicy", policy)).succeeded();
    let binding = json!({"policyName": "flux", "validationActions": ["Deny"]});
    cluster.kubectl_apply(&object("ValidatingAdmissionPolicyBinding", binding)).succeeded();
}

fn word_after(text: &str, start: &str) -> Option<String> {
    Some(text.split_once(start)?.1.chars().take_while(char::is_ascii_alphabetic).collect())
}

fn flux(cluster: &Cluster) -> String {
    until("the API server evaluates Flux's expressions", || {
        word_after(&cluster.kubectl(&["label", "plan", "os", "ask=flux", "--dry-run=server"]).stderr, "verdict ")
    })
}

fn argo_cd(cluster: &Cluster, wait: bool) -> String {
    let section = manual("gitops", "Argo CD").replace("wait = false", &format!("wait = {wait}"));
    fs::write(cluster.scratch("argocd-cm.yaml"), section.blocks("yaml")[0]).unwrap();
    fs::write(cluster.scratch("plan.json"), cluster.get("Plan", "os").to_string()).unwrap();
    let said =
        cluster.shell("argocd admin settings resource-overrides health plan.json --argocd-cm-path argocd-cm.yaml");
    word_after(&said.succeeded(), "STATUS: ").expect("it prints a status")
}

fn write_chart(cluster: &Cluster, plan: &PlanBuilder) {
    fs::create_dir_all(cluster.scratch("plans/templates")).unwrap();
    fs::write(cluster.scratch("plans/Chart.yaml"), "{apiVersion: v2, name: plans, version: 1.0.0}").unwrap();
    fs::write(cluster.scratch("plans/templates/plan.yaml"), format!("{:#}", plan.0)).unwrap();
}

fn sync(cluster: &Cluster, plan: &PlanBuilder) {
    write_chart(cluster, plan);
    cluster.shell("helm upgrade --install plans ./plans").succeeded();
}

/// Helm waits for a Plan that is not `Current`, and then names its status. On a busy machine it may have seen none.
fn kstatus(cluster: &Cluster) -> String {
    let mut seconds = 0;
    until("Helm has judged the Plan", || {
        seconds += 1;
        let helm = format!("helm upgrade plans ./plans --wait=watcher --timeout {seconds}s && echo status: Current");
        let Output { stdout, stderr, .. } = cluster.shell(&helm);
        word_after(&(stdout + &stderr), "status: ").filter(|status| status != "Unknown")
    })
}

#[track_caller]
fn assert_judged(cluster: &Cluster, expected: Verdicts) {
    assert_eq!([kstatus(cluster), flux(cluster), argo_cd(cluster, false), argo_cd(cluster, true)], expected);
}

fn wait_stalled(cluster: &Cluster, reason: &str) {
    eventually(&format!("the Plan is stalled as {reason}"), || {
        cluster.status("os").condition("Stalled")["reason"] == reason
    });
}

#[test]
fn gitops_tools_see_a_failure_and_never_an_old_success_and_wait_for_a_rollout_only_if_asked() {
    let cluster = Cluster::with_nodes(1);
    cluster.apply_file("deploy/crd.yaml");
    install_flux_expressions(&cluster);
    eventually("Plans are served", || cluster.kubectl(&["get", "plans"]).stderr.contains("No resources"));
    cluster.script(Script::any().held());
    sync(&cluster, &plan("os"));
    assert_judged(&cluster, UNSEEN);

    let controller = cluster.usher();
    cluster.wait_upgrades("os", 1);
    cluster.wait_message("os", &["upgrading"]);
    assert_judged(&cluster, ROLLING);
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_judged(&cluster, COMPLETE);

    // An annotation does not change the generation, so only the manual's checks can notice it.
    controller.kill();
    let again = || plan("os").annotate("run", " again-$(PLAN_UID)");
    sync(&cluster, &again());
    assert_eq!([flux(&cluster), argo_cd(&cluster, false), argo_cd(&cluster, true)], UNSEEN[1..]);
    sync(&cluster, &again().version("v2"));
    assert_judged(&cluster, UNSEEN);

    cluster.script(Script::any().fails(1, "disk full"));
    let controller = cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    wait_stalled(&cluster, "Stopped");
    assert_judged(&cluster, STALLED);
    cluster.wait_message("os", &["0/1 done, 1 failed"]);

    cluster.script(Script::any());
    sync(&cluster, &again().version("v3"));
    cluster.wait_complete("os", "v3");
    assert_judged(&cluster, COMPLETE);

    let sound = cluster.get("ConfigMap", LEDGER)["data"].take();
    cluster.patch("ConfigMap", LEDGER, json!({"data": {"ledger.json": "{"}}));
    wait_stalled(&cluster, "Standstill");
    sync(&cluster, &again().version("v4"));
    eventually("the standstill covers the edit", || cluster.status("os").0["observedGeneration"] == 4);
    assert_judged(&cluster, STALLED);
    controller.terminate();
    assert_judged(&cluster, UNSEEN);

    cluster.patch("ConfigMap", LEDGER, json!({"data": sound}));
    sync(&cluster, &again().spec(json!({"version": null})));
    cluster.apply(plan("new").spec(json!({"version": null})));
    cluster.usher();
    wait_stalled(&cluster, "Invalid");
    assert_judged(&cluster, STALLED);
    cluster.wait_message("new", &["neither a version nor a channel"]);
    let screen = cluster.cli(&["status", "new"]).stdout;
    assert!(screen.contains("░  0/") && !screen.contains('█'), "{screen}");
}

#[test]
fn after_an_outage_of_the_api_server_the_other_watches_get_time_to_return_before_a_plan_is_stalled() {
    let cluster = Cluster::with_nodes(1);
    let proxy = cluster.proxy();
    let controller = cluster.controller().arg(&proxy.flag()).start();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    proxy.set(|_| Handling::Throttled);
    proxy.cut_watches();
    controller.wait_log(&["at a standstill"]);

    let returned = Instant::now();
    proxy.set(|request| if request.contains("/nodes") { Handling::Throttled } else { Handling::Passed });
    wait_stalled(&cluster, "Standstill");
    assert!(returned.elapsed() >= Duration::from_secs(10), "{:?}", returned.elapsed());
    proxy.set(|_| Handling::Passed);
    eventually("the standstill is over", || cluster.status("os").condition("Stalled").is_null());
}

#[test]
fn the_crd_of_an_earlier_release_is_replaced_by_one_that_keeps_the_observed_generation() {
    let cluster = Cluster::start();
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    let removals = ["default", "properties/observedGeneration"]
        .map(|it| json!({"op": "remove", "path": format!("{status}/{it}")}));
    let patch = json!(removals).to_string();
    cluster.kubectl(&["patch", "crd", "plans.upgrade.cattle.io", "--type=json", "-p", &patch]).succeeded();
    eventually("the server drops the field", || cluster.status("os").0["observedGeneration"].is_null());
    cluster.set_version("os", "v2");
    eventually("the field is back", || cluster.status("os").0["observedGeneration"] == 2);
}
