//! The test cluster itself, with plain Jobs and no controller.

use std::net::TcpStream;

use usher_tests::*;

fn job(name: &str, node: &str) -> Value {
    let container = |name| {
        json!([{"name": name, "image": "example/upgrade",
            "terminationMessagePolicy": "FallbackToLogsOnError"}])
    };
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {
            "metadata": {"labels": {"upgrade.cattle.io/plan": name}},
            "spec": {
                "restartPolicy": "Never", "nodeSelector": {"kubernetes.io/hostname": node},
                "initContainers": container("prepare"), "containers": container("upgrade"),
            },
        }},
    })
}

fn upgrade_state(cluster: &Cluster, job: &str) -> Value {
    let pods = cluster.list("Pod", NAMESPACE);
    let pod = pods.iter().find(|pod| pod["metadata"]["labels"]["job-name"] == job);
    pod.map_or(Value::Null, |pod| pod["status"]["containerStatuses"][0]["state"].clone())
}

#[test]
fn kubelets_play_their_scripts_through_an_outage_and_the_cluster_leaves_nothing_behind() {
    let cluster = Cluster::with_nodes(3);
    cluster.workload("db", &["n1", "n2"]);
    cluster.script(Script::plan("held").held());
    cluster.script(Script::plan("broken").fails(3, "disk full"));
    cluster.script(Script::plan("rebooting").reboots(secs(1)));
    cluster.script(Script::plan("unpulled").image_is_missing());
    let boot_id = || cluster.get("Node", "n3")["status"]["nodeInfo"]["bootID"].clone();
    let first_boot = boot_id();
    for (name, node) in [("held", "n1"), ("broken", "n2"), ("unpulled", "n2"), ("rebooting", "n3")] {
        cluster.apply(job(name, node));
    }

    eventually("the pods tell what befell them", || {
        upgrade_state(&cluster, "broken")["terminated"]["message"] == "disk full\n"
            && upgrade_state(&cluster, "rebooting")["terminated"]["exitCode"] == 255
            && upgrade_state(&cluster, "unpulled")["waiting"]["reason"] == "ImagePullBackOff"
            && upgrade_state(&cluster, "held")["running"].is_object()
    });
    assert_ne!(boot_id(), first_boot);
    cluster.delete("Job", "unpulled");
    eventually("the pod is gone", || upgrade_state(&cluster, "unpulled").is_null());

    cluster.set_health("db", Health::Recovering);
    cluster.delete("Pod", "default/db-n1");
    eventually("the replacement is not ready", || {
        let status = &cluster.get("ReplicaSet", "default/db")["status"];
        status["replicas"] == 2 && status["readyReplicas"] == 1 && cluster.stops().len() == 1
    });

    cluster.stop_api_server();
    cluster.finish("n1");
    cluster.restart_api_server();
    eventually("the held Job succeeds", || cluster.get("Job", "held")["status"]["succeeded"] == 1);
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2", "n3"]);
    assert!(cluster.runs().plan("held").container("prepare").all_before(&cluster.upgrades().on("n1")));

    let (folder, port) = (cluster.scratch(""), cluster.api_server_port());
    drop(cluster);
    assert!(!folder.exists());
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn an_expected_number_is_not_found_inside_a_name_or_another_number() {
    let message = "0/12 done, 1 failed; n2 failed: no; n10 is upgrading";
    for part in ["1 failed", "n2 failed", "0/12", "n10", "upgrad"] {
        assert!(has_words(message, part), "{part}");
    }
    for part in ["2 failed", "2 done", "0/1", "n1"] {
        assert!(!has_words(message, part), "{part}");
    }
    assert!(has_words("n2 failed; 2 failed", "2 failed"));
}
