//! Reading settings, and what is said about wrong ones.

use std::collections::BTreeMap;

use usher_sdk::Zone;
use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

/// Has a setting of each kind.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase", default)]
struct Everything {
    /// How long to wait.
    soak_time: Duration,
    max_nodes: u8,
    strict: bool,
    steps: Vec<Step>,
    zones: BTreeMap<String, Zone>,
    names: Vec<String>,
    nodes: Option<Selector>,
    mode: Option<Mode>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Step {
    size: Amount,
}

#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Mode {
    Gentle,
    Burst { size: u32 },
}

policy!(
    impl Policy for Everything {
        fn reads(&self) -> Vec<Grant> {
            let burst = if let Some(Mode::Burst { size }) = self.mode { size } else { 0 };
            let steps: Vec<_> = self.steps.iter().map(|step| step.size.to_string()).collect();
            let echo = json!([self.soak_time, self.max_nodes, self.strict, steps, self.zones, self.names, self.nodes, burst]);
            vec![Grant::objects("echo", "v1", "Pod").with("echo", echo)]
        }
    }
);

fn read(config: Value) -> Result<Value, String> {
    World::<Everything>::check(config).map(|reads| reads[0]["echo"].clone())
}

#[test]
fn each_kind_of_setting_is_read() {
    let config = json!({
        "soakTime": "90s", "maxNodes": 3, "strict": true, "steps": [{"size": 1}, {"size": "0.5%"}],
        "zones": {"eu": "Europe/Berlin"}, "names": ["a", 1, true], "nodes": "pool in (a,b)", "mode": {"burst": {"size": 7}},
    });
    let expected =
        json!(["1m30s", 3, true, ["1", "0.5%"], {"eu": "Europe/Berlin"}, ["a", "1", "true"], "pool in (a,b)", 7]);
    assert_eq!(read(config), Ok(expected));
}

#[test]
fn no_config_and_an_empty_value_give_the_defaults() {
    assert_eq!(read(json!(null)), read(json!({})));
    assert_eq!(read(json!({"soakTime": null, "steps": null})), read(json!({})));
}

#[test]
fn every_error_names_the_key_and_the_remedy() {
    let all = "soakTime, maxNodes, strict, steps, zones, names, nodes, mode";
    for (config, expected) in [
        (json!({"soak_time": "1m"}), "`soak_time` is not a setting; did you mean `soakTime`?"),
        (json!({"MAXNODES": null}), "`MAXNODES` is not a setting; did you mean `maxNodes`?"),
        (json!({"quux": 1}), &format!("`quux` is not a setting; the settings are: {all}")),
        (json!({"steps": [{"size": 1}, {"sise": 1}]}), "`steps[1].sise` is not a setting; did you mean `size`?"),
        (json!({"steps": [{}]}), "`steps[0].size` is missing; add it to the config"),
        (json!({"steps": [3]}), "`steps[0]` must be a map of keys and values, not 3"),
        (json!({"soakTime": [1]}), "`soakTime` must be a duration such as 90s, 1h30m or 2d, not a list"),
        (json!({"soakTime": "-1m"}), "`soakTime` is wrong: \"-1m\" is not a duration such as 90s, 1h30m or 2d"),
        (json!({"maxNodes": -1}), "`maxNodes` must be 0 or more, not -1"),
        (json!({"maxNodes": 256}), "`maxNodes` must be 255 or less, not 256"),
        (json!({"maxNodes": "3"}), "`maxNodes` must be a whole number, not \"3\""),
        (json!({"names": "a"}), "`names` must be a list in square brackets, not \"a\""),
        (json!({"strict": "yes"}), "`strict` must be true or false, not \"yes\""),
        (json!({"names": [1.10]}), "`names[0]` must be text in quotes, not 1.1"),
        (json!({"mode": "gentel"}), "`mode` cannot be \"gentel\"; use one of: gentle, burst"),
        (json!({"mode": {"burst": {"siz": 1}}}), "`mode.burst.siz` is not a setting; did you mean `size`?"),
        (
            json!({"zones": {"x": "Mars"}}),
            "`zones.x` is wrong: \"Mars\" is not an IANA time zone such as Europe/Berlin or UTC",
        ),
        (json!([1]), "the config must be a map of keys and values, not a list"),
    ] {
        assert_eq!(read(config).unwrap_err(), expected);
    }
    assert!(
        read(json!({"nodes": "a b"})).unwrap_err().starts_with("`nodes` is wrong: \"a b\" is not a label selector")
    );
}

#[test]
fn the_schema_has_descriptions_and_defaults_in_place() {
    let description = World::<Everything>::describe();
    assert_eq!(description["description"], "Has a setting of each kind.");
    let expected =
        json!({"description": "How long to wait.", "type": "string", "format": "go-duration", "default": "0s"});
    assert_eq!(description["schema"]["properties"]["soakTime"], expected);
    assert!(!description.to_string().contains("$ref"));
}
