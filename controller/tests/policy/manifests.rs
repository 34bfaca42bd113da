//! What a manifest and its ConfigMap may say, and what they are told when they say something else.

use std::time::Duration;

use serde_json::json;
use usher::plan::names::POLICY_LABEL;
use usher::policy::{Manifest, Mode, Read, SecretKey, Source};

use crate::fleet::{LOADER, assert_says};
use crate::guest::Guest;

pub const FULL: &str = r#"# Every key.
plans: [k3s-*, os]
exceptPlans: [k3s-test]
planSelector: {matchExpressions: [{key: tier, operator: In, values: [prod]}]}
mode: shadow
priority: -3
replaces: [order, concurrency]
reads:
  - workloads
  - {name: batch, apiVersion: v1, kind: Pod, namespace: jobs, selector: "team=render"}
  - name: errors
    prometheus: "https://prometheus.monitoring:9090"
    query: "sum(rate(errors_total[5m]))"
    interval: 1m
    tokenSecret: prometheus
    caSecret: {name: roots, key: root.pem}
config: {for: 5m, zones: [no, se]}
"#;

fn read(yaml: &str) -> (Manifest, Option<String>) {
    Manifest::of(&Source::stock("site", yaml))
}

#[track_caller]
fn assert_refused(yaml: &str, cause: &str) {
    assert_says(&read(yaml).1.unwrap_or_default(), cause);
}

#[test]
fn every_key_is_read() {
    let (manifest, fault) = read(FULL);
    assert_eq!(fault, None);
    assert_eq!(manifest.selection.to_string(), "k3s-*,os with tier=prod except k3s-test");
    assert_eq!((manifest.mode, manifest.priority, &manifest.facts[..]), (Mode::Shadow, -3, &["workloads"][..]));
    assert_eq!(manifest.replaces, ["concurrency".into(), "order".into()]);
    assert_eq!(json!(manifest.config), json!({"for": "5m", "zones": ["no", "se"]}));
    assert_eq!(manifest.reads[0].to_string(), "batch: v1 Pod in jobs with team=render");
    let secret = |name: &str, key: &str| Some(SecretKey { name: name.into(), key: key.into() });
    let query = Read::Prometheus {
        alerts: false,
        name: "errors".into(),
        url: "https://prometheus.monitoring:9090".into(),
        query: "sum(rate(errors_total[5m]))".into(),
        interval: Duration::from_secs(60),
        timeout: Duration::from_secs(10),
        token: secret("prometheus", "token"),
        ca: secret("roots", "root.pem"),
    };
    assert_eq!(manifest.reads[1], query);
}

#[test]
fn a_manifest_means_the_same_however_an_editor_saved_it() {
    for text in [format!("\u{feff}{FULL}"), FULL.replace('\n', "\r\n"), format!("---\n{FULL}---\n# the end\n")] {
        assert_eq!(read(&text), read(FULL));
    }
    let units = || "\u{feff}".encode_utf16().chain(FULL.encode_utf16());
    for bytes in [units().flat_map(u16::to_le_bytes).collect(), units().flat_map(u16::to_be_bytes).collect()] {
        let mut source = Source { data: [].into(), ..Source::stock("site", "") };
        source.binary_data.insert("policy.yaml".into(), bytes);
        assert_eq!(Manifest::of(&source), read(FULL));
    }
    assert_eq!(read(r#"{"plans": ["os"]}"#), read("plans: os"));
    assert_eq!(read("config: {a: &x [1], b: *x}"), read("config: {a: [1], b: [1]}"));
    assert_eq!(read("# nothing yet\nconfig:\n"), read(""));
}

#[test]
fn a_near_miss_is_an_error_that_names_what_was_meant() {
    for (yaml, cause) in [
        ("plan: [os]", r#"unknown key "plan"; did you mean plans?"#),
        ("except_plans: [os]", "did you mean exceptPlans?"),
        ("for: 5m", "use one of stock, module,"),
        ("mode: Shadow", "did you mean shadow?"),
        ("replaces: [concurency]", "did you mean concurrency?"),
        ("reads: [workload]", "did you mean workloads?"),
        (
            "reads: [{name: a, apiVersion: v1, kind: Pod, namspace: b}]",
            r#""reads[0].namspace"; did you mean namespace?"#,
        ),
        ("planSelector: {matchLabel: {a: b}}", "did you mean matchLabels?"),
        ("planSelector: {matchExpressions: [{key: a, operator: Exists, value: b}]}", "did you mean values?"),
        ("stock: no-such", r#"there is no stock policy "no-such""#),
    ] {
        assert_refused(yaml, cause);
    }
}

#[test]
fn a_value_that_cannot_be_meant_is_an_error_with_its_remedy() {
    let query = |more: &str| format!("reads: [{{name: a, query: up, {more}}}]");
    for (yaml, cause) in [
        ("settle", "write keys and values"),
        ("plans: []", "plans is empty"),
        ("plans: a, b", "one an item"),
        ("plans: [1.30]", "plans[0] is a number; put it in quotes"),
        ("priority: 1.5", "write a whole number"),
        ("config: [a]", "config is a list"),
        ("stock: standard", "always on"),
        ("mode: shadow\nmode: enforce", "duplicate"),
        ("mode: shadow\n---\nmode: enforce", "it has 2 documents"),
        ("reads: [{name: a, kind: Pod}]", "reads[0].apiVersion is missing"),
        ("reads: [&a {name: a, apiVersion: v1, kind: Pod}, *a]", "two reads are called a"),
        (&query("prometheus: 'file:///etc/passwd'"), "is not an address"),
        (&query("prometheus: 'prometheus:9090'"), "is not an address"),
        (&query("prometheus: 'http://p', interval: 10ms"), "make it 1s or more"),
        (&query("prometheus: 'http://p', timeout: 5"), "is not a duration"),
        (&query("prometheus: 'http://p', kind: Pod"), r#"unknown key "reads[0].kind""#),
        (&query("prometheus: 'http://p', tokenSecret: other/token"), "is not the name of a Secret"),
    ] {
        assert_refused(yaml, cause);
    }
    let fault = read(&query("prometheus: 'http://me:hunter2@p'")).1.unwrap();
    assert!(fault.contains("tokenSecret") && !fault.contains("hunter2"), "{fault}");
}

#[test]
fn secrets_cannot_be_granted_under_any_spelling() {
    let grant = |api_version: &str, kind: &str, namespace: &str| {
        json!({"reads": [{"name": "a", "apiVersion": api_version, "kind": kind, "namespace": namespace}]}).to_string()
    };
    for kind in ["Secret", "secret", "SECRETS", "SecretList", " Secret ", "secrets.v1", "secrets/x"] {
        assert_refused(&grant("v1", kind, "a"), "Secrets cannot be granted");
        assert_refused(&grant("core/v1", kind, "a"), "Secrets cannot be granted");
    }
    assert_refused("reads: [secrets]", "Secrets cannot be granted");
    assert_refused(&grant("v1", "pods/../secrets", "a"), "reads[0].kind is");
    assert_refused(&grant("v1", "%73ecret", "a"), "reads[0].kind is");
    assert_refused(&grant("../api/v1/secrets?", "Pod", "a"), "reads[0].apiVersion is");
    assert_refused(&grant("v1", "Pod", "a/secrets?"), "reads[0].namespace is");
}

#[test]
fn a_manifest_past_a_limit_is_refused() {
    assert_refused(&format!("# {}", "x".repeat(128 << 10)), "larger than 128 KiB");
    assert_refused(&format!("config: {}{}", "[".repeat(33), "]".repeat(33)), "not YAML that usher can read");
    assert_refused(&"[".repeat(100_000), "not YAML that usher can read");
    let laughs = (1..30).map(|at| format!("  a{at}: &a{at} [*a{0}, *a{0}, *a{0}]\n", at - 1));
    assert_refused(&format!("config:\n  a0: &a0 ha\n{}", laughs.collect::<String>()), "not YAML that usher can read");
    let wide = format!("config: {{a: &a {}, b: [{}]}}", "x".repeat(60_000), "*a,".repeat(90));
    assert_refused(&wide, "not YAML that usher can read");
    let reads = Vec::from_iter((0..33).map(|at| json!({"name": format!("r{at}"), "apiVersion": "v1", "kind": "Pod"})));
    assert_refused(&json!({"reads": reads}).to_string(), "more than 32 reads");
}

#[test]
fn a_near_miss_in_the_config_map_is_not_ignored() {
    let fault = |edit: &dyn Fn(&mut Source)| {
        let mut source = Guest::new().source("site", "");
        edit(&mut source);
        LOADER.load(&source).fault().cloned().unwrap_or_default()
    };
    for value in ["True", "yes", "1", "", "False"] {
        assert_says(&fault(&|source| source.label = value.into()), "write \"true\", or \"false\"");
    }
    let with_key = |key: &str| fault(&|source| drop(source.data.insert(key.into(), String::new())));
    for key in ["policy.yml", "Policy.yaml", "config.yaml", "policy", "policy_yaml"] {
        assert_says(&with_key(key), "did you mean policy.yaml?");
    }
    assert_says(&with_key("one_per_rack.wasm"), "did you mean policy.wasm?");
    assert_says(&with_key("policy.wasm.gz"), "move it to binaryData");
    assert_eq!(["README", "policy.md"].map(with_key), ["".into(), "".into()]);
    assert_says(&fault(&|source| drop(source.binary_data.insert("policy.wasm.gz".into(), Vec::new()))), "keep one");
    assert_says(&fault(&|source| source.binary_data.clear()), "it has no module");
    assert_says(&fault(&|source| source.name = "n".repeat(64).into()), "longer than 63");
}

#[test]
fn only_a_labelled_config_map_is_a_policy() {
    let source = Guest::new().source("site", FULL);
    let mut config_map = source.to_config_map(Some("system-upgrade"));
    assert_eq!(Source::from_config_map(&config_map), Some(source));
    config_map.metadata.labels = Some([(POLICY_LABEL.into(), "false".into())].into());
    assert_eq!(Source::from_config_map(&config_map), None);
    config_map.metadata.labels = None;
    assert_eq!(Source::from_config_map(&config_map), None);
}
