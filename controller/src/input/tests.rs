use k8s_openapi::api::core::v1::{Node, Secret};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::plan::Plan;

const PLAN: &str = "\
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: os
spec:
  version: v1
  upgrade:
    image: example/os
    args:
      - |
        echo é🚀
        reboot
";

fn documents(text: impl AsRef<[u8]>) -> Vec<Document> {
    parse("f.yaml", text.as_ref()).unwrap()
}

fn values(text: impl AsRef<[u8]>) -> Vec<Value> {
    documents(text).into_iter().map(|document| document.value).collect()
}

fn error(text: impl AsRef<[u8]>) -> String {
    parse("f.yaml", text.as_ref()).unwrap_err().to_string()
}

fn problems(from: &str, to: &str) -> Vec<String> {
    assert!(PLAN.contains(from));
    documents(PLAN.replace(from, to))[0].plan_problems().iter().map(Problem::to_string).collect()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = values(PLAN);
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let windows = PLAN.replace('\n', "\r\n");
    let json = serde_json::to_string_pretty(&clean[0]).unwrap();
    for variant in [
        format!("\u{feff}{windows}").into_bytes(),
        utf16(format!("\u{feff}{windows}"), u16::to_le_bytes),
        utf16(format!("\u{feff}{PLAN}"), u16::to_be_bytes),
        format!("# nothing\n---\n---\n\u{feff}{PLAN}...\n---\n# nothing\n").into_bytes(),
        json.replace("  ", "\t").into_bytes(),
        json.replace('🚀', "\\ud83d\\ude80").replace('/', "\\/").into_bytes(),
        format!("[{json}]").into_bytes(),
        json!({"apiVersion": "v1", "kind": "List", "items": clean}).to_string().into_bytes(),
    ] {
        assert_eq!(values(&variant), clean, "{}", String::from_utf8_lossy(&variant));
    }
    assert_eq!(values(format!("{json}\n{json}")).len(), 2);
    assert_eq!(values("kind: List\nitems: []\n").len(), 0);
}

#[test]
fn scalars_have_the_types_that_kubectl_gives_them() {
    let read = values(
        "on: [yes, Off, 'yes', 0755, 0o17, 0x1f, 1_000, 2.0, 1.30, 22:00, v1, 1.2.3, ~, !!str 1, 2026-01-01, -inf]",
    );
    let expected =
        json!([true, false, "yes", 493, 15, 31, 1000, 2, 1.3, "22:00", "v1", "1.2.3", null, "1", "2026-01-01", "-inf"]);
    assert_eq!(read, [json!({"on": expected})]);
}

#[test]
fn anchors_and_merge_keys_expand_and_an_override_is_no_repeat() {
    let document = &documents("a: &a {p: 1, q: 2}\nb: &b {q: 3, r: 4}\nc: {<<: [*a, *b], p: 5}\nd: *b\n")[0];
    assert_eq!(document.value["c"], json!({"p": 5, "q": 2, "r": 4}));
    assert_eq!(document.value["d"], document.value["b"]);
    assert_eq!(document.repeated_keys().count(), 0);
    assert_eq!(document.error("c.r", "here").to_string(), "f.yaml:2:14: here");
}

#[test]
fn the_items_of_a_node_list_get_their_kind_and_keep_their_lines() {
    let text = "apiVersion: v1\nkind: NodeList\nitems:\n- metadata: {name: a}\n- metadata:\n    labels:\n      example.org/gpu: true\n";
    let nodes = documents(text);
    assert!(nodes.iter().all(Document::is::<Node>));
    assert_eq!(nodes[0].parse::<Node>().unwrap().metadata.name.unwrap(), "a");
    assert_eq!(
        nodes[1].parse::<Node>().unwrap_err().to_string(),
        "f.yaml:7:7: metadata.labels.example.org/gpu must be text, and YAML reads true as true or false; write \"true\""
    );
}

#[test]
fn five_thousand_nodes_are_read_without_their_images() {
    let node = |n| {
        format!(
            "- apiVersion: v1\n  kind: Node\n  metadata:\n    name: n{n}\n  status:\n    images:\n    - names: [a]\n"
        )
    };
    let nodes = documents(format!("apiVersion: v1\nitems:\n{}kind: List\n", (0..5000).map(node).collect::<String>()));
    assert_eq!((nodes.len(), nodes[4999].name()), (5000, "n4999"));
    assert_eq!(nodes[0].value["status"], json!({}));
}

#[test]
fn a_plan_is_refused_where_the_crd_would_refuse_it() {
    for (to, expected) in [
        ("version: 1.30", "6:3: spec.version must be text, and YAML reads 1.30 as a number; write \"1.30\""),
        ("concurrency: '2'", "6:3: spec.concurrency must be a whole number, without quotes"),
        ("drain: true", "6:3: spec.drain must be a mapping; indent its keys under it, or write {}"),
        ("window: {days: [Monday]}", "6:19: spec.window.days[0] cannot be \"Monday\"; write monday"),
        ("window: {days: []}", "6:12: spec.window.days is empty; list at least one"),
        ("secrets: [{name: a}]", "6:13: spec.secrets[0].path is missing; add it"),
    ] {
        assert_eq!(problems("version: v1", to), [format!("f.yaml:{expected}")]);
        assert!(documents(PLAN.replace("version: v1", to))[0].plan().is_err());
    }
}

#[test]
fn what_the_api_server_would_drop_is_a_warning_with_the_remedy() {
    for (from, to, expected) in [
        ("args:", "env: []\n    args:", "9:5: spec.upgrade.env is not a field, and has no effect; did you mean envs?"),
        ("version: v1", "drain: {deleteEmptyDirData: true}", "did you mean deleteEmptydirData?"),
        ("version: v1", "force: true", "it belongs under spec.drain"),
        ("version: v1", "nodeSelector: {pool: web}", "the selector matches everything"),
        (
            "version: v1",
            "version: v0\n  version: v1",
            "7:3: version is set twice, and only the last counts; remove one",
        ),
    ] {
        let found = problems(from, to);
        assert!(found.len() == 1 && found[0].ends_with(expected), "{found:?}");
        assert!(documents(PLAN.replace(from, to))[0].plan().is_ok());
    }
    assert_eq!(documents(PLAN.replace("version: v1", "drain:\n  cordon:"))[0].plan().unwrap().spec.drain, None);
}

#[test]
fn an_unreadable_file_is_refused_at_its_line() {
    assert!(error(b"a: 1\nb: caf\xe9\n").starts_with("f.yaml:2:7: this is not UTF-8"));
    let (unmarked_utf16, utf32) = (b"a\0:\0 \x001\0", b"\xff\xfe\0\0a\0\0\0");
    assert!(error(unmarked_utf16).ends_with("save the file as UTF-8"));
    assert!(error(utf32).ends_with("save the file as UTF-8"));
    assert!(error("a:\n\tb: 1\n").ends_with("indent with spaces, not tabs"));
    assert!(error("é: 1\né: c: d\n").starts_with("f.yaml:2:5: this is not YAML"));
    assert!(error("a: {{ .Values.a }}\n").contains("render it first"));
    assert!(error("a:\u{a0}1\nb: 2\n").contains("no-break space"));
    assert!(error("```yaml\na: 1\n```\n").contains("Markdown fence"));
    assert!(error("NAME STATUS\nweb Ready\n").contains("not a manifest"));
    assert!(error("a: &a [*a]").contains("inside its own anchor"));
}

#[test]
fn a_near_miss_of_a_kind_is_not_passed_over() {
    let misnamed = |api_version: &str, kind: &str| {
        documents(json!({"apiVersion": api_version, "kind": kind}).to_string())[0].misnamed().map(|found| found.message)
    };
    assert_eq!(misnamed("v1", "node").unwrap(), "a Node has apiVersion: v1 and kind: Node; write them so");
    for (api_version, kind) in
        [("V1", "Secret"), ("v1", "Ｎｏｄｅ"), ("upgrade.cattle.io/v1", "Plans"), ("upgrades.cattle.io/v1", "Plan")]
    {
        assert!(misnamed(api_version, kind).is_some(), "{kind}");
    }
    for (api_version, kind) in [
        ("v1", "Node"),
        ("v1", "Pod"),
        ("v1", "Config"),
        ("example.org/v1", "Plan"),
        ("longhorn.io/v1beta2", "Node"),
        ("", ""),
    ] {
        assert_eq!(misnamed(api_version, kind), None);
    }
}

#[test]
fn depth_and_aliases_are_bounded() {
    assert!(error(format!("a: {}{}", "[".repeat(150), "]".repeat(150))).contains("nested more than 100"));
    assert!(parse("f", "[".repeat(1_000_000).as_bytes()).is_err());
    let chain = |items: usize, levels: usize| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); items].join(","));
        format!("a0: &a0 x\n{}", (1..levels).map(level).collect::<String>())
    };
    assert!(error(chain(9, 30)).contains("aliases expand to over 64 MiB"));
    assert!(error(chain(1, 200)).contains("nested more than 100"));
}

#[test]
fn a_secrets_value_is_never_shown() {
    let secret = &documents("apiVersion: v1\nkind: Secret\nstringData: {pin: 123456}\n")[0];
    let shown = secret.parse::<Secret>().unwrap_err().render();
    assert!(shown.contains("stringData.pin") && !shown.contains("123456"), "{shown}");
}

#[test]
fn a_line_of_an_embedded_file_is_found_in_the_outer_one() {
    let document = &documents("data:\n  policy.yaml: | # why\n\n    a: 1\n    b: 2\n  flat: \"a: 1\\nb: 2\"\n")[0];
    assert_eq!(document.error_in_text("data.policy.yaml", 3, "here").to_string(), "f.yaml:5:5: here");
    assert_eq!(document.error_in_text("data.flat", 2, "here").to_string(), "f.yaml:6:3: here");
}

#[test]
fn a_folder_gives_its_manifests_in_order_of_name() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().to_owned()];
    assert!(read(&paths).unwrap_err().to_string().contains("no .yaml"));
    for name in ["b.YML", "a/z.json", "c.txt", ".git/x.yaml"] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, json!({"kind": name}).to_string()).unwrap();
    }
    let empty = folder.path().join("empty.yaml");
    std::fs::write(&empty, "").unwrap();
    assert!(read(&[empty]).unwrap_err().to_string().contains("it is empty"));
    assert_eq!(read(&paths).unwrap().iter().map(Document::kind).collect::<Vec<_>>(), ["a/z.json", "b.YML"]);
    assert!(read(&[folder.path().join("absent")]).unwrap_err().to_string().contains("absent: it cannot be read"));
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        "(?s).{0,6}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((".{0,6}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

const DAMAGE: &str = "([-:,\\[\\]{}&*!|>'\"#%? \t\n\r\u{1b}\u{feff}é0a]|<<: |---\n|&a |\\*a|\\\\e){0,5}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1500, ..Default::default() })]

    #[test]
    fn any_json_reads_as_itself(value in any_json()) {
        let object = json!({"a": value});
        prop_assert_eq!(values(object.to_string()), [object]);
    }

    #[test]
    fn a_damaged_plan_gives_a_plan_or_a_problem_that_is_plain_text(edits in prop::collection::vec((0..PLAN.len(), 0..4_usize, DAMAGE), 1..4)) {
        let mut bytes = PLAN.as_bytes().to_vec();
        for (at, cut, insert) in edits {
            bytes.splice(at.min(bytes.len())..(at + cut).min(bytes.len()), insert.bytes());
        }
        let mut found = Vec::new();
        match parse("f.yaml", &bytes) {
            Err(problem) => found.push(problem),
            Ok(documents) => for document in documents.iter().filter(|document| document.is::<Plan>()) {
                found.extend(document.plan_problems());
                prop_assert_eq!(document.plan().is_err(), document.plan_problems().iter().any(Problem::is_error));
            },
        }
        for problem in found {
            prop_assert!(problem.line.is_some() && !problem.to_string().contains(char::is_control), "{problem:?}");
            let shown = anstream::adapter::strip_str(&problem.render()).to_string();
            prop_assert!(shown.contains("f.yaml:"), "{shown}");
        }
    }
}
