//! An HTTPS channel, from a node whose `/etc/ssl` holds only links to nowhere. The API server stands in for the channel.

use std::fs;

use usher_tests::*;

use crate::machines::Machines;
use crate::rollout::install;

#[test]
#[ignore = "needs root: make test-nodes"]
fn the_authorities_of_a_suse_node_and_those_of_the_image_are_both_trusted() {
    let cluster = Cluster::start();
    let machines = Machines::boot(&cluster, 1);
    let (links, anchors) = (machines.path("n1", "etc/ssl/certs"), machines.path("n1", "etc/pki/trust/anchors"));
    [&links, &anchors].into_iter().try_for_each(fs::create_dir_all).unwrap();
    for name in ["ca-certificates.crt", "site.pem"] {
        std::os::unix::fs::symlink("/var/lib/ca-certificates/ca-bundle.pem", links.join(name)).unwrap();
    }
    install(&cluster);
    let restart_with = |pod: Value| {
        let patch = json!({"spec": {"template": {"spec": pod}}}).to_string();
        cluster.kubectl(&["patch", "deployment", CONTROLLER_NAME, "-p", &patch]).succeeded();
        cluster.kubectl(&["rollout", "status", "deployment", CONTROLLER_NAME, "--timeout=3m"]).succeeded();
    };
    let follow = |name: &str, host: &str| {
        let channel = json!({"version": null, "channel": format!("https://{host}/livez")});
        eventually("Plans are served", || {
            cluster.try_apply(plan(name).select("pool", "none").spec(channel.clone())).is_ok()
        });
    };
    let has_answered = |name: &str| cluster.wait_message(name, &["answered 200 OK"]);

    follow("unknown", "10.43.0.1");
    cluster.wait_message("unknown", &["certificate"]);

    fs::copy(cluster.scratch("certs/apiserver.crt"), anchors.join("site.pem")).unwrap();
    restart_with(json!({"hostAliases": [{"ip": "10.43.0.1", "hostnames": ["kubernetes.default"]}]}));
    follow("of-the-node", "kubernetes.default");
    has_answered("of-the-node");

    // No server here has a certificate from a public authority, so the image's file is replaced.
    fs::remove_file(anchors.join("site.pem")).unwrap();
    let mount = json!({"name": "ca", "mountPath": "/usr/share/usher/ca-certificates.crt", "subPath": "ca.crt"});
    restart_with(json!({
        "volumes": [{"name": "ca", "configMap": {"name": "kube-root-ca.crt"}}],
        "containers": [{"name": CONTROLLER_NAME, "volumeMounts": [mount]}],
    }));
    follow("of-the-image", "10.43.0.1");
    has_answered("of-the-image");
}
