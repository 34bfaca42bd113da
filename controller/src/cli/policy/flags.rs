//! The flags of `usher policy install` that write the manifest.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use serde_json::{Map, Value, json};

use super::local::{Code, Local, read_manifest};
use crate::policy::{MANIFEST_KEY, Manifest, Reference};

#[derive(clap::Args)]
#[command(next_help_heading = "Manifest")]
pub struct Flags {
    /// The manifest to start from [default: the policy.yaml beside a policy.wasm]
    #[arg(short = 'f', long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Govern only these Plans: names or globs [default: every Plan]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    plans: Vec<String>,
    /// Leave out these Plans
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    except_plans: Vec<String>,
    /// Govern only the Plans with these labels, such as tier=prod
    #[arg(long, value_name = "SELECTOR")]
    plan_selector: Option<String>,
    /// A setting, such as for=5m, order=os,k3s or limits.db=1. `usher policy inspect` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Report its verdicts, and let them change nothing
    #[arg(long)]
    shadow: bool,
    /// A policy of higher priority is asked first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// The parts of `standard` that it takes over
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    replaces: Vec<String>,
    /// The cosign public key that must have signed a module from a registry. A tag needs one
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The Secret that has the controller's login to the registry
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
}

impl Flags {
    /// The manifest's text. One that no flag changes keeps its comments.
    pub fn manifest(&self, local: &Local, schema: &Value) -> anyhow::Result<String> {
        self.lay_over(self.file()?.unwrap_or_else(|| local.manifest.clone()), Some(&local.code), None, schema)
    }

    /// The text of `-f`.
    pub fn file(&self) -> anyhow::Result<Option<String>> {
        self.manifest.as_deref().map(read_manifest).transpose()
    }

    /// The same for a module in a registry, over the given text.
    pub fn manifest_for(&self, text: &str, reference: &Reference, schema: &Value) -> anyhow::Result<String> {
        self.lay_over(text.to_owned(), None, Some(reference), schema)
    }

    fn lay_over(
        &self,
        text: String,
        code: Option<&Code>,
        reference: Option<&Reference>,
        schema: &Value,
    ) -> anyhow::Result<String> {
        let written = Manifest::document(&text).map_err(|fault| anyhow!("{MANIFEST_KEY}: {fault}"))?;
        let Some(mut keys) = written.as_object().cloned() else { return Ok(text) };
        if let Some(Code::Stock(name)) = code
            && let Some(other) = keys.insert("stock".into(), json!(name)).filter(|other| other != name)
        {
            bail!("the manifest is for the stock policy {other}, and not for {name}");
        }
        keys.extend(reference.map(|reference| ("module".into(), json!(reference.to_string()))));
        keys.extend(self.pull_secret.iter().map(|name| ("pullSecret".into(), json!(name))));
        if let Some(path) = &self.key {
            keys.insert("verify".into(), json!({"key": read_manifest(path)?}));
        }
        for (key, list) in [("plans", &self.plans), ("exceptPlans", &self.except_plans), ("replaces", &self.replaces)] {
            keys.extend((!list.is_empty()).then(|| (key.into(), list.iter().map(|item| item.trim()).collect())));
        }
        keys.extend(self.plan_selector.iter().map(|selector| ("planSelector".into(), json!(selector))));
        keys.extend(self.priority.map(|priority| ("priority".into(), json!(priority))));
        keys.extend(self.shadow.then(|| ("mode".into(), json!("shadow"))));
        for setting in &self.set {
            set(keys.entry("config").or_insert(Value::Null), schema, setting)
                .with_context(|| format!("--set {setting:?}"))?;
        }
        if written.as_object() == Some(&keys) {
            return Ok(text);
        }
        // Write the keys in the order that the manual uses.
        let mut keys = Vec::from_iter(keys);
        keys.sort_by_key(|(key, _)| Manifest::FIELDS.iter().position(|(known, _)| known == key));
        keys.into_iter().map(|entry| Ok(serde_saphyr::to_string(&Map::from_iter([entry]))?)).collect()
    }
}

fn set(mut value: &mut Value, mut schema: &Value, setting: &str) -> anyhow::Result<()> {
    let (path, text) = setting.split_once('=').context("write KEY=VALUE")?;
    // A dot separates nested keys, unless a backslash escapes it.
    for key in path.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")) {
        if key.is_empty() {
            bail!("a part of the key is empty");
        }
        if value.is_null() {
            *value = Map::new().into();
        }
        let keys = value.as_object_mut().with_context(|| format!("{key} is within a value that has no keys"))?;
        schema = schema["properties"].get(&key).unwrap_or(&schema["additionalProperties"]);
        value = keys.entry(key).or_insert(Value::Null);
    }
    *value = typed(text, schema)?;
    Ok(())
}

/// The setting's type says how its text is read, so `1.30` stays a version and `*` a glob. Otherwise it is YAML.
fn typed(text: &str, schema: &Value) -> anyhow::Result<Value> {
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    match Vec::from_iter(kinds.iter().filter_map(Value::as_str).filter(|kind| *kind != "null"))[..] {
        ["string"] => Ok(text.into()),
        ["array"] if !text.starts_with(['[', '{']) => {
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            items.map(|item| typed(item, &schema["items"])).collect()
        }
        _ => match Manifest::document(text) {
            Ok(value) if text.starts_with(['[', '{', '"', '\'']) || value.is_number() || value.is_boolean() => {
                Ok(value)
            }
            Err(fault) if text.starts_with(['[', '{']) => bail!(fault),
            _ => Ok(text.into()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_its_type_asks() {
        let schema = json!({"properties": {
            "version": {"type": ["string", "null"]},
            "order": {"type": "array", "items": {"type": "string"}},
            "steps": {"type": "array", "items": {"type": ["integer", "string"]}},
        }});
        for (setting, expected) in [
            ("version=1.30", json!({"version": "1.30"})),
            ("version=a == b ? c : d", json!({"version": "a == b ? c : d"})),
            ("order=*, 10", json!({"order": ["*", "10"]})),
            ("order=[a, b]", json!({"order": ["a", "b"]})),
            ("steps=1,50%", json!({"steps": [1, "50%"]})),
            ("on=true", json!({"on": true})),
            ("note=a: b # c", json!({"note": "a: b # c"})),
            (r"per.kubernetes\.io/zone=2", json!({"per": {"kubernetes.io/zone": 2}})),
        ] {
            let mut config = Value::Null;
            set(&mut config, &schema, setting).unwrap();
            assert_eq!(config, expected);
            assert_eq!(Manifest::document(&serde_saphyr::to_string(&config).unwrap()), Ok(expected));
        }
        for setting in ["version", "a..b=1", "taken.b=1", "order=[a"] {
            assert!(set(&mut json!({"taken": 1}), &schema, setting).is_err(), "{setting}");
        }
    }
}
