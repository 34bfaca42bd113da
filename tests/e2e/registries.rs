//! Modules from a real registry, with cosign and oras.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use usher::policy::pulled::digest_of;
use usher_tests::*;

use crate::install::{bare_cluster, can};
use crate::policies::site_module;

const EXAMPLE: &str = "registry.example.com";
const POLLING: &str = "SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL";
const COSIGN_2: &str = "cosign-2 sign --yes --tlog-upload=false";
const COSIGN_3: &str = "cosign sign --yes --use-signing-config=false --tlog-upload=false";
/// The user `site`, with the password `sesame`.
const HTPASSWD: &str = "site:$2b$04$fujIO2eYEyd7I35EXXFCAOKnAC7O07IChk4ceD.hI5t6aC9lrj97G";

/// Runs lines of shell with none of the developer's logins.
#[track_caller]
fn sh(cluster: &Cluster, script: &str) -> Output {
    cluster.shell(&format!("export COSIGN_PASSWORD= DOCKER_CONFIG=$PWD/docker\n{script}"))
}

#[track_caller]
fn follow(cluster: &Cluster, section: Section) -> String {
    section.blocks("sh").iter().map(|script| sh(cluster, script).succeeded()).collect()
}

/// Writes the module as `policy.wasm`, with an edition in a custom section, and gives its digest.
fn write_edition(cluster: &Cluster, module: &[u8], edition: u8) -> String {
    let module = [module, &[0, 3, 1, b'e', edition]].concat();
    fs::write(cluster.scratch("policy.wasm"), &module).unwrap();
    digest_of(&module)
}

/// Pushes `policy.wasm`, and gives its reference by digest, with no scheme.
fn push(cluster: &Cluster, to: &str) -> String {
    sh(cluster, &format!("usher policy push oci://{to}")).succeeded().trim().replace("oci://", "")
}

fn listed(cluster: &Cluster, name: &str) -> Value {
    let list: Value = serde_json::from_str(&cluster.cli(&["policy", "list", "-o", "json"]).stdout).unwrap();
    list["policies"].as_array().unwrap().iter().find(|policy| policy["name"] == name).cloned().unwrap_or_default()
}

#[track_caller]
fn wait_loaded(cluster: &Cluster, name: &str, digest: &str) {
    eventually(&format!("{name} has loaded {digest}"), || {
        let policy = listed(cluster, name);
        policy["state"] == "loaded" && policy["digest"] == digest[7..]
    });
}

#[track_caller]
fn wait_broken(cluster: &Cluster, name: &str, parts: &[&str]) {
    eventually(&format!("{name} is broken by {parts:?}"), || {
        listed(cluster, name)["cause"].as_str().is_some_and(|cause| parts.iter().all(|part| cause.contains(part)))
    });
}

fn signed_by(cluster: &Cluster, reference: &str, key: &str) -> Value {
    let key = fs::read_to_string(cluster.scratch(&format!("{key}.pub"))).unwrap();
    json!({"module": format!("oci://{reference}"), "verify": {"key": key}, "config": {"slots": 1}})
}

#[test]
fn a_module_is_pushed_signed_installed_by_tag_and_rolls_and_a_tampered_or_foreign_one_is_refused_by_name() {
    let (cluster, module) = (Cluster::with_nodes(3), site_module());
    let registry = cluster.registry(json!({}));
    let tag = format!("{}/policies/site:v1", registry.address);
    cluster.controller().env(POLLING, "1s").start();
    let first = write_edition(&cluster, &module, 1);
    let manifest = "config: {slots: 1, first: [n3, n1, n2]}\nreads: [{name: pools, apiVersion: storage.k8s.io/v1, kind: StorageClass}]";
    fs::write(cluster.scratch("policy.yaml"), manifest).unwrap();
    for heading in ["Publish", "Install"] {
        follow(&cluster, manual("policies", heading).replace(EXAMPLE, &registry.address));
    }
    cluster.script(Script::any().takes(millis(100)));
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_complete("os", "v1");
    assert_eq!(
        (cluster.upgrades().nodes(), cluster.upgrades().most_at_once()),
        (["n3", "n1", "n2"].map(String::from).to_vec(), 1)
    );
    assert!(can(&cluster, "watch storageclasses") && !can(&cluster, "patch storageclasses"));

    // oras reads what usher has pushed.
    sh(&cluster, &format!("oras pull --plain-http {tag} -o pulled; cmp policy.wasm pulled/policy.wasm")).succeeded();
    let config = sh(&cluster, &format!("oras manifest fetch-config --plain-http {tag}")).succeeded();
    assert_eq!(serde_json::from_str::<Value>(&config).unwrap()["layerDigests"], json!([first]));

    // The tag moves to a module that another key has signed.
    let second = write_edition(&cluster, &module, 2);
    let pushed = push(&cluster, &tag);
    wait_broken(&cluster, "site", &[&tag, "it is not signed"]);
    sh(&cluster, &format!("cosign generate-key-pair --output-key-prefix other; {COSIGN_3} --key other.key {pushed}; {COSIGN_2} --key other.key {pushed}")).succeeded();
    cluster.set_version("os", "v2");
    let foreign = ["site", &tag, "is refused", "not by the key"];
    cluster.wait_message("os", &foreign);
    let why = cluster.cli(&["why", "os"]).stdout;
    let install = sh(&cluster, &format!("usher policy install oci://{tag} --name site --key cosign.pub")).failed();
    assert!(foreign.iter().all(|part| why.contains(part) && install.contains(part)), "{why}{install}");

    // It moves to one that is signed, and whose bytes in the registry are then changed.
    let third = write_edition(&cluster, &module, 3);
    let signed = push(&cluster, &format!("{tag}-next"));
    sh(&cluster, &format!("{COSIGN_3} --key cosign.key {signed}")).succeeded();
    fs::copy(registry.file(&second), registry.file(&third)).unwrap();
    sh(&cluster, &format!("oras tag --plain-http {signed} v1")).succeeded();
    cluster.apply(policy("pinned", &format!("module: oci://{signed}")));
    cluster.wait_message("os", &["site", &tag, "fails its digest"]);
    wait_broken(&cluster, "pinned", &[&signed, "fails its digest"]);
    // A manifest that is changed to match them fails too.
    let stored = registry.file(signed.split_once('@').unwrap().1);
    fs::write(&stored, fs::read_to_string(&stored).unwrap().replace(&third, &second)).unwrap();
    let inspect = sh(&cluster, &format!("usher policy inspect oci://{signed}")).failed();
    assert!(inspect.contains("fails its digest"), "{inspect}");
    cluster.assert_stays_at("os", 3);

    // What oras has pushed and cosign 2 has signed is followed with no edit.
    cluster.delete("ConfigMap", "pinned");
    let fourth = write_edition(&cluster, &module, 4);
    sh(
        &cluster,
        &format!("oras push --plain-http {tag} policy.wasm:application/wasm; {COSIGN_2} --key cosign.key {tag}"),
    )
    .succeeded();
    wait_loaded(&cluster, "site", &fourth);
    cluster.wait_complete("os", "v2");
    let moved =
        format!("its module is now {}", sh(&cluster, &format!("oras resolve --plain-http {tag}")).succeeded().trim());
    eventually("the history has the move", || cluster.cli(&["history", "-o", "json"]).stdout.contains(&moved));

    // A new key refuses the copy, until that key has signed too.
    cluster.apply(policy("site", &signed_by(&cluster, &tag, "other").to_string()));
    wait_broken(&cluster, "site", &["not by the key"]);
    sh(&cluster, &format!("{COSIGN_2} --key other.key {tag}")).succeeded();
    wait_loaded(&cluster, "site", &fourth);
}

#[test]
fn a_module_outlasts_its_registry_for_the_controller_and_the_commands_and_its_copy_is_verified() {
    let (cluster, module) = (Cluster::with_nodes(2), site_module());
    let mut registry = cluster.registry(json!({}));
    let tag = format!("{}/site:v1", registry.address);
    let controller = cluster.usher();
    sh(&cluster, "cosign generate-key-pair").succeeded();
    // The second install follows the tag at once, though the controller would ask only every quarter of an hour.
    let [_, (digest, pushed)] = [1, 2].map(|edition| {
        let (digest, pushed) = (write_edition(&cluster, &module, edition), push(&cluster, &tag));
        sh(&cluster, &format!("{COSIGN_3} --key cosign.key {pushed}; usher policy install oci://{tag} --name site --key cosign.pub --set slots=0 --timeout 3m")).succeeded();
        assert_eq!(listed(&cluster, "site")["digest"], digest[7..]);
        (digest, pushed)
    });

    // With no cluster, the commands pull what files name.
    let in_file = policy("site", &signed_by(&cluster, &tag, "cosign").to_string());
    let scenario = json!({"apiVersion": "usher.upgrade.cattle.io/v1", "kind": "Scenario", "nodes": 2, "expect": {"outcome": "complete"}});
    fs::write(cluster.scratch("site.json"), json!([plan("os").0, in_file]).to_string()).unwrap();
    fs::write(cluster.scratch("scenario.json"), json!([plan("os").0, in_file, scenario]).to_string()).unwrap();
    let offline = |line: &str| sh(&cluster, &format!("KUBECONFIG=/no/such/file usher {line}"));
    offline("check site.json").succeeded();
    assert!(offline("simulate --nodes 2 site.json").succeeded().contains("Complete in"));
    assert!(offline(&format!("policy inspect oci://{tag}")).succeeded().contains(&digest[7..]));
    offline(&format!("policy test --module oci://{pushed} --scenario scenario.json")).succeeded();
    assert!(offline(&format!("policy install oci://{tag} --dry-run")).failed().contains("--key"));

    // A new process has no file of the old one's, as on another node.
    registry.stop();
    controller.kill();
    let controller = cluster.controller().env(POLLING, "1s").start();
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["site", "allows 0 at once"]);
    sh(&cluster, "usher capture saved.json").succeeded();
    for line in ["why os", "simulate --live", "why os --capture saved.json", "simulate --capture saved.json"] {
        let said = sh(&cluster, &format!("usher {line}")).stdout;
        assert!(said.contains("allows 0 at once"), "{line}: {said}");
    }
    sh(&cluster, "usher check --live").succeeded();
    assert!(sh(&cluster, "usher policy inspect site").succeeded().contains(&tag));
    eventually("the list tells of the outage", || {
        cluster.cli(&["policy", "list"]).succeeded().contains("cannot reach")
    });
    let check = offline("check site.json");
    assert!(check.code != Some(0) && (check.stdout + &check.stderr).contains("cannot pull"));

    // An edit needs no registry, and nor does a copy that was deleted.
    let copy = format!("{CONTROLLER_NAME}-module-site");
    cluster.delete("ConfigMap", &copy);
    eventually("the copy is back", || cluster.exists("ConfigMap", &copy));
    cluster.apply(policy("site", &format!("module: oci://{pushed}")));
    cluster.wait_complete("os", "v1");

    controller.kill();
    cluster.patch("ConfigMap", &copy, json!({"binaryData": {"pulled.wasm.gz": BASE64_STANDARD.encode(&module)}}));
    cluster.usher();
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["site", "cannot pull", "copy is refused: its module fails its digest"]);
    assert_eq!(cluster.upgrades().len(), 2);
    registry.start();
    cluster.wait_complete("os", "v2");

    cluster.cli(&["policy", "remove", "site"]).succeeded();
    eventually("the copy has gone with its policy", || !cluster.exists("ConfigMap", &copy));
}

/// An HTTP proxy that leads every tunnel to one address.
fn tunnel_to(address: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let copy = |mut from: TcpStream, mut to: TcpStream| {
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)))
    };
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let server = TcpStream::connect(&address).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            copy(client.try_clone().unwrap(), server.try_clone().unwrap());
            copy(server, client);
        }
    });
    url
}

#[test]
fn a_private_registry_is_reached_through_the_proxy_with_the_sites_ca_and_only_an_offered_secret() {
    const HOST: &str = "registry.invalid";
    let cluster = Cluster::start();
    // As `openssl req -x509` makes it: the server's certificate is its own CA.
    let mut ca = rcgen::CertificateParams::new([HOST.to_owned()]).unwrap();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = ca.self_signed(&key).unwrap().pem();
    for (name, text) in [("ca.pem", certificate), ("tls.key", key.serialize_pem()), ("users", HTPASSWD.into())] {
        fs::write(cluster.scratch(name), text).unwrap();
    }
    let registry = cluster.registry(json!({
        "http": {"tls": {"certificate": "ca.pem", "key": "tls.key"}},
        "auth": {"htpasswd": {"realm": "site", "path": "users"}},
    }));
    let (proxy, ca) = (tunnel_to(registry.address.clone()), cluster.scratch("ca.pem").display().to_string());
    let digest = write_edition(&cluster, &site_module(), 1);
    let push = |ca: &str| {
        sh(&cluster, &format!("NO_PROXY=none HTTPS_PROXY={proxy} {ca} usher policy push . oci://{HOST}/site:v1"))
    };
    assert!(push("").failed().contains("unknown CA"));
    let trusting = format!("SSL_CERT_FILE={ca}");
    assert!(push(&trusting).failed().contains("docker login"));

    // The user's login is in a credential helper.
    let helper =
        r#"read -r server; [ "$server" = registry.invalid ] && echo '{"Username": "site", "Secret": "sesame"}'"#;
    fs::write(cluster.scratch("docker-credential-test"), format!("#!/bin/sh\n{helper}")).unwrap();
    sh(&cluster, r#"chmod +x docker-credential-test; mkdir docker; echo '{"credsStore": "test"}' >docker/config.json"#)
        .succeeded();
    let pushed = push(&format!("{trusting} PATH=$PWD:$PATH")).succeeded();

    let launch = cluster.controller().env("HTTPS_PROXY", &proxy).env("NO_PROXY", "127.0.0.1");
    let controller = launch.env("SSL_CERT_FILE", &ca).env(POLLING, "1s").arg("--debug").start();
    cluster.apply(policy("site", &format!("module: {pushed}")));
    wait_broken(&cluster, "site", &["wants a login", "pullSecret"]);
    cluster.apply(policy("site", &format!("module: {pushed}pullSecret: registry-login")));
    wait_broken(&cluster, "site", &["Secret registry-login does not exist"]);
    let section = || manual("policies", "Log in").replace(EXAMPLE, HOST).replace("USER", "site");
    let wrong = section().replace("PASSWORD", "hunter2");
    let (create, offer) = wrong.blocks("sh")[0].split_at(wrong.blocks("sh")[0].rfind("kubectl").unwrap());
    sh(&cluster, create).succeeded();
    wait_broken(&cluster, "site", &["not offered"]);
    sh(&cluster, offer).succeeded();
    wait_broken(&cluster, "site", &["has refused the login"]);
    cluster.delete("Secret", "registry-login");
    follow(&cluster, section().replace("PASSWORD", "sesame"));
    wait_loaded(&cluster, "site", &digest);

    // `install` needs no login of the user's: it tries the controller's.
    let install =
        format!("usher policy install {} --name again --pull-secret registry-login --timeout 3m", pushed.trim());
    sh(&cluster, &format!("rm -r docker; NO_PROXY=127.0.0.1 HTTPS_PROXY={proxy} {trusting} {install}")).succeeded();
    let written = controller.log() + &json!(cluster.list("ConfigMap", NAMESPACE)).to_string();
    for secret in ["hunter2", "sesame", &BASE64_STANDARD.encode("site:sesame")] {
        assert!(!written.contains(secret), "{secret}");
    }
}

#[test]
fn the_chart_takes_twenty_modules_by_reference_and_says_so_when_too_many_are_inline() {
    let (cluster, module) = (bare_cluster(), site_module());
    let registry = cluster.registry(json!({}));
    let helm = |policies: Value| {
        fs::write(cluster.scratch("values.json"), json!({"policies": policies}).to_string()).unwrap();
        cluster.shell("helm upgrade --install usher deploy/chart --values values.json")
    };
    let name = |number: u8| format!("site-{number}");
    let inline = json!({"module": BASE64_STANDARD.encode(usher::policy::pack(&module))});
    let refusal = helm((1..=20).map(|number| (name(number), inline.clone())).collect()).failed();
    assert!(refusal.contains("module: oci://"), "{refusal}");

    // Each has an artifact of its own. They share the module, which would otherwise be compiled twenty times.
    let digest = write_edition(&cluster, &module, 1);
    let by_reference = |number: u8| {
        let tag = format!("{}/{}:v1", registry.address, name(number));
        let push = format!("oras push --plain-http {tag} policy.wasm:application/wasm -a n={number} --format json");
        let pushed: Value = serde_json::from_str(&sh(&cluster, &push).succeeded()).unwrap();
        (
            name(number),
            json!({"module": format!("oci://{}", pushed["reference"].as_str().unwrap()), "config": {"slots": number}}),
        )
    };
    helm((1..=20).map(by_reference).chain([("inline".into(), inline.clone())]).collect()).succeeded();
    cluster.usher();
    (1..=20).for_each(|number| wait_loaded(&cluster, &name(number), &digest));
    wait_loaded(&cluster, "inline", &digest_of(&module));
}
