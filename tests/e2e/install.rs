//! docs/install.md: each way in, and the way out.

use std::fs;
use std::os::unix::fs::symlink;

use usher_tests::*;

const PAGE: &str = "install";
const IMAGE: &str = concat!("registry.example.com/usher:", env!("CARGO_PKG_VERSION"));
const ACCOUNT: &str = "system:serviceaccount:system-upgrade:system-upgrade";

/// A cluster with a control-plane node `n1` and nothing of usher's, where commands see `deploy/`.
pub fn bare_cluster() -> Cluster {
    let cluster = Cluster::start_with(Options { controllers: vec!["namespace"], ..Options::default() });
    symlink(repository().join("deploy"), cluster.scratch("deploy")).expect("a link");
    cluster.kubectl(&["delete", "-f", "deploy/rbac.yaml"]).succeeded();
    cluster.add_nodes([node("n1").control_plane()]);
    cluster
}

/// Waits until the only pod of the Deployment runs `image`, and gives it.
fn wait_pod(cluster: &Cluster, image: &str) -> Value {
    until(&format!("one pod runs {image}"), || {
        let mut pods = cluster.list("Pod", NAMESPACE);
        pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/component"] == "controller");
        let [pod] = &pods[..] else { return None };
        let containers = pod["spec"]["containers"].as_array()?;
        let runs_it = containers.iter().all(|container| container["image"].as_str().unwrap().starts_with(image));
        (runs_it && pod["status"]["phase"] == "Running").then(|| pod.clone())
    })
}

/// Whether the account has a right, written as for `kubectl auth can-i`.
pub fn can(cluster: &Cluster, right: &str) -> bool {
    let answer = cluster.shell(&format!("kubectl auth can-i --as {ACCOUNT} {right}"));
    assert!(answer.stdout.starts_with("yes") || answer.stdout.starts_with("no"), "{answer:?}");
    answer.stdout.starts_with("yes")
}

#[test]
fn the_one_manifest_starts_on_a_cordoned_node_outlives_its_drain_and_uninstalls_in_mid_rollout() {
    let cluster = bare_cluster();
    let taints = json!([
        {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
        {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
    ]);
    cluster.patch("Node", "n1", json!({"spec": {"unschedulable": true, "taints": taints}}));
    manual(PAGE, "With kubectl").follow(&cluster);
    let pod = wait_pod(&cluster, IMAGE);
    cluster.patch("Node", "n1", json!({"spec": {"unschedulable": null, "taints": null}}));

    // Pretend kubelets run no image, so a process stands in for the pod.
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").drain(json!({"force": true})));
    cluster.wait_upgrades("os", 1);
    assert_eq!(wait_pod(&cluster, IMAGE)["metadata"]["uid"], pod["metadata"]["uid"]);

    std::thread::scope(|scope| {
        scope.spawn(|| manual(PAGE, "Uninstall").follow(&cluster));
        eventually("the Plan is deleted", || !cluster.exists("Plan", "os"));
        never("the upgrade is killed", secs(4), || cluster.upgrades().running().is_empty());
        cluster.release_all();
    });
    assert_eq!(cluster.upgrades()[0].exit_code, Some(0));
    assert!(cluster.cordoned().is_empty() && !cluster.exists("Namespace", NAMESPACE));
    let kinds = "crds,clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies";
    let left = cluster.kubectl(&["get", kinds, "--all-namespaces", "-o", "name"]).succeeded();
    assert!(!left.contains("usher") && !left.contains("cattle"), "{left}");
}

#[test]
fn kustomize_installs_a_pod_that_is_restricted_but_for_the_nodes_certificates_and_no_needless_right() {
    let cluster = bare_cluster();
    manual(PAGE, "With kustomize").follow(&cluster);
    let mut pod = wait_pod(&cluster, IMAGE);
    assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    let variables = pod["spec"]["containers"][0]["envFrom"].as_array().unwrap();
    assert_eq!(variables.last().unwrap()["configMapRef"], json!({"name": "usher-env", "optional": true}));
    assert!(!cluster.exists("ConfigMap", "usher-env"));

    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster.patch("Namespace", "default", json!({"metadata": {"labels": labels}}));
    let metadata = json!({"name": "copy", "namespace": "default"});
    pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]});
    (pod["spec"]["serviceAccountName"], pod["spec"]["serviceAccount"]) = ("default".into(), "default".into());
    let violations = cluster.try_apply(pod).expect_err("it mounts from the node");
    let checks = ["allowPrivilegeEscalation", "capabilities", "runAs", "seccomp", "host namespaces", "hostPort"];
    assert!(violations.contains("hostPath") && !checks.iter().any(|it| violations.contains(it)), "{violations}");

    // What the `prepare` of a k3s agent reads.
    assert!(can(&cluster, "get plans.upgrade.cattle.io") && can(&cluster, "list nodes"));
    for right in [
        "patch plans.upgrade.cattle.io",
        "delete nodes",
        "list secrets -n kube-system",
        "create pods -n kube-system",
        "create jobs -n default",
        "update leases -n kube-node-lease",
        "patch customresourcedefinitions/volumes.longhorn.io",
    ] {
        assert!(!can(&cluster, right), "the account may {right}");
    }
}

#[test]
fn helm_installs_policies_that_govern_a_plan_and_uninstalls_them() {
    let cluster = bare_cluster();
    manual(PAGE, "With Helm").follow(&cluster);
    wait_pod(&cluster, IMAGE);
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["calm"]);

    cluster.shell("helm uninstall usher --namespace system-upgrade").succeeded();
    assert!(!cluster.exists("ConfigMap", "calm") && !cluster.exists("ClusterRole", "usher"));
    assert!(cluster.exists("Plan", "os"));
}

#[test]
fn the_added_rights_are_enough_for_the_account_of_ranchers_chart() {
    let cluster = bare_cluster();
    cluster.kubectl(&["create", "namespace", "cattle-system"]).succeeded();
    cluster.kubectl(&["create", "serviceaccount", CONTROLLER_NAME, "-n", "cattle-system"]).succeeded();
    manual(PAGE, "Under Rancher").follow(&cluster);

    let token = cluster.kubectl(&["create", "token", CONTROLLER_NAME, "-n", "cattle-system"]).succeeded();
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["token"] = token.trim().into();
    fs::write(cluster.scratch("rancher.kubeconfig"), kubeconfig.to_string()).unwrap();
    let mut usher = cluster.command(usher_binary());
    usher.args(["--kubeconfig=rancher.kubeconfig", "--namespace=cattle-system", "--leader-elect"]);
    let mut usher = usher.args(["--name", CONTROLLER_NAME, "--node-name=n1"]).spawn().expect("usher starts");

    let mut k3s = plan("k3s").cordon().spec(json!({"serviceAccountName": CONTROLLER_NAME})).0;
    k3s["metadata"]["namespace"] = "cattle-system".into();
    eventually("Plans are served", || cluster.try_apply(k3s.clone()).is_ok());
    cluster.wait_complete("cattle-system/k3s", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1"]);
    usher.kill().and_then(|()| usher.wait()).expect("usher was running");
}

#[test]
fn neither_the_chart_nor_the_controller_starts_on_kubernetes_before_1_25() {
    let cluster = bare_cluster();
    let render = |version: &str| cluster.shell(&format!("helm template usher deploy/chart --kube-version {version}"));
    render("1.25.3+k3s1").succeeded();
    assert!(render("1.24.17+k3s1").failed().contains(">=1.25"));

    let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let master = format!("--master=http://{}", listener.local_addr().unwrap());
    let router =
        axum::Router::new().route("/version", axum::routing::get(async || r#"{"gitVersion": "v1.24.17+k3s1"}"#));
    cluster.spawn(async { axum::serve(listener, router).await.unwrap() });
    let controller = cluster.controller().arg(&master).spawn();
    assert_eq!(until("it has ended", || controller.exit_status()).code(), Some(2));
    assert!(controller.log().contains("runs Kubernetes v1.24.17+k3s1, and usher needs 1.25"));
}

#[test]
fn check_finds_another_plan_crd_in_git_before_and_after_usher_has_overwritten_it() {
    let cluster = Cluster::with_nodes(1);
    let own = Objects::from(fs::read_to_string(repository().join("deploy/crd.yaml")).unwrap()).0.remove(0);
    let mut other = own.clone();
    other["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = json!({"type": "object"});
    let warns = || cluster.cli(&["check", "--live", "-o", "json"]).stdout.contains("overwrite each other");
    for flags in
        ["--server-side --force-conflicts --field-manager=kustomize-controller", "--field-manager=argocd-controller"]
    {
        let sync = |crd: &Value| {
            fs::write(cluster.scratch("crd.json"), crd.to_string()).unwrap();
            cluster
                .shell(&format!(
                    "kubectl apply {flags} -f crd.json && kubectl wait --for condition=Established -f crd.json"
                ))
                .succeeded();
        };
        sync(&other);
        assert!(warns(), "{flags}");
        let controller = cluster.usher();
        controller.wait_log(&["registered the CRD"]);
        controller.kill();
        assert!(warns(), "{flags}");
        sync(&own);
        assert!(!warns(), "{flags}");
        cluster.kubectl(&["delete", "-f", "crd.json"]).succeeded();
    }
}

fn apply_suc(cluster: &Cluster) {
    let source = std::env::var("SUC_SOURCE").expect("SUC_SOURCE is a checkout of system-upgrade-controller");
    cluster.kubectl(&["apply", "-k", &source]).succeeded();
    wait_pod(cluster, "rancher/system-upgrade-controller");
}

#[test]
#[ignore = "needs SUC_SOURCE, a checkout of system-upgrade-controller"]
fn each_form_replaces_a_stock_install_whose_jobs_keep_their_rights_and_which_can_come_back() {
    let cluster = bare_cluster();
    for form in ["With kubectl", "With kustomize"] {
        apply_suc(&cluster);
        manual(PAGE, form).follow(&cluster);
        wait_pod(&cluster, IMAGE);
        assert_eq!(cluster.list("Deployment", NAMESPACE).len(), 1);
        assert!(can(&cluster, "update nodes") && can(&cluster, "patch plans.upgrade.cattle.io"));

        apply_suc(&cluster);
        manual("migration", "Back to system-upgrade-controller").follow(&cluster);
        let container = &wait_pod(&cluster, "rancher/")["spec"]["containers"][0];
        assert!(["args", "livenessProbe", "readinessProbe"].iter().all(|it| container[it].is_null()), "{container}");
    }
    cluster.kubectl(&["delete", "-f", "deploy/rbac.yaml"]).succeeded();
    apply_suc(&cluster);
    fs::write(cluster.scratch("values.yaml"), "image: {repository: registry.example.com/usher}").unwrap();
    manual(PAGE, "Over system-upgrade-controller").follow(&cluster);
    wait_pod(&cluster, IMAGE);
}
