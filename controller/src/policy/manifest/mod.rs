//! `policy.yaml`: which module, for which Plans, with what granted.

mod field_selector;
mod fields;
#[path = "../../../sdk/src/testing/kept_fields.rs"]
mod kept_fields;
mod module;
mod read;
mod selection;
mod url_template;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use field_selector::FieldSelector;
pub use fields::nearest;
pub use kept_fields::KeptFields;
pub use module::RegistryModule;
pub(super) use read::{BUDGETS, PODS, WORKLOADS};
pub use read::{Read, SecretKey};
pub use selection::Selection;
pub use url_template::UrlTemplate;

use super::limits::{MAX_MANIFEST_BYTES, MAX_MANIFEST_DEPTH, MAX_MANIFEST_VALUES, size};
use super::{MANIFEST_KEY, STANDARD, Source, stock};
use crate::facts::Text;
use crate::plan::names::SAFEGUARDS;
use fields::kind;
pub(crate) use fields::{Fields, suggest};

/// The verdict that `allow` can name.
pub(super) const NOT_NEEDED: &str = "not-needed";

/// What `replaces` can name.
pub const STANDARD_PARTS: [&str; 13] = {
    let [one_per_node, quorum, health, workloads, skew] = SAFEGUARDS;
    [
        "concurrency",
        "window",
        "schedule",
        "exclusive",
        "delay",
        "order",
        "prerequisite",
        "failure",
        one_per_node,
        quorum,
        health,
        workloads,
        skew,
    ]
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub stock: Option<String>,
    pub module: Option<RegistryModule>,
    pub selection: Selection,
    pub mode: Mode,
    pub priority: i32,
    pub replaces: Vec<Text>,
    /// Whether `allow` lists `not-needed`.
    pub allows_not_needed: bool,
    /// The facts that `reads` lists by a word, such as `workloads`.
    pub facts: Vec<&'static str>,
    pub reads: Vec<Read>,
    pub config: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Its verdicts are reported and change nothing.
    Shadow,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Shadow => "shadow",
        }
    }
}

impl Manifest {
    /// Each key with its meaning.
    pub const FIELDS: [(&str, &str); 13] = [
        ("stock", "The name of a stock policy."),
        ("module", "A module in a registry, as an `oci://` reference."),
        ("verify", "The `key` that must have signed that module."),
        ("pullSecret", "The Secret with the login for its registry."),
        ("plans", "The names of the Plans that it governs, with `*` and `?` as wildcards. By default, every Plan."),
        ("exceptPlans", "Plans to leave out, in the same form."),
        ("planSelector", "Labels that a Plan must also have: `tier=prod`, or `matchLabels` and `matchExpressions`."),
        ("mode", "`enforce` by default. With `shadow`, its verdicts are reported and change nothing."),
        ("priority", "0 by default. Policies are asked from the highest down, then by name, and `standard` last."),
        ("replaces", "The parts of `standard` that it takes over for its Plans, while it is loaded and enforcing."),
        ("allow", "`[not-needed]` lets it call a node done without a Job. A module that can do so needs this."),
        ("reads", "What it may read besides Plans, nodes and slots. A stock policy is granted what its settings need."),
        ("config", "Its settings."),
    ];

    /// Reads as much as it can, and returns the first fault. Unreadable parts get the most restrictive default.
    pub fn of(source: &Source) -> (Self, Option<String>) {
        let (manifest, fault) = match source.manifest() {
            Ok(yaml) => Self::parse(&yaml),
            Err(fault) => (Self::default(), Some(fault)),
        };
        (manifest, source.check().err().or(fault))
    }

    /// The YAML of a manifest, or of one of its values, as JSON.
    pub fn document(yaml: &str) -> Result<Value, String> {
        document(yaml)
    }

    fn parse(yaml: &str) -> (Self, Option<String>) {
        let mut faults = Vec::new();
        let read = document(yaml).and_then(|value| Ok(Self::read(&Fields::of(&value, "")?, &mut faults)));
        let manifest = or_default(read, &mut faults);
        (manifest, faults.first().map(|fault| format!("{MANIFEST_KEY}: {fault}")))
    }

    fn read(fields: &Fields<'_>, faults: &mut Vec<String>) -> Self {
        or_default(fields.only(&Self::FIELDS.map(|(key, _)| key)), faults);
        let (reads, facts) = or_default(Read::list(fields.list("reads").unwrap_or_default()), faults);
        Self {
            stock: or_default(stock_name(fields), faults),
            module: or_default(RegistryModule::read(fields), faults),
            selection: Selection::read(fields, faults),
            mode: or_default(mode(fields), faults),
            priority: or_default(priority(fields), faults),
            replaces: or_default(replaces(fields), faults),
            config: or_default(config(fields), faults),
            allows_not_needed: or_default(allows_not_needed(fields), faults),
            facts,
            reads,
        }
    }
}

fn or_default<T: Default>(read: Result<T, String>, faults: &mut Vec<String>) -> T {
    read.map_err(|fault| faults.push(fault)).unwrap_or_default()
}

fn document(yaml: &str) -> Result<Value, String> {
    if yaml.len() > MAX_MANIFEST_BYTES {
        return Err(format!("it is larger than {}; split it into several policies", size(MAX_MANIFEST_BYTES)));
    }
    let mut options = serde_saphyr::Options::default();
    options.with_snippet = false;
    // A zone called `no`, or a key called `on`, stays text.
    options.strict_booleans = true;
    let budget = options.budget.get_or_insert_default();
    budget.max_depth = MAX_MANIFEST_DEPTH;
    budget.max_nodes = MAX_MANIFEST_VALUES;
    budget.max_total_scalar_bytes = 4 * MAX_MANIFEST_BYTES;
    let yaml = yaml.trim_start_matches('\u{feff}');
    let mut documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(yaml, options)
        .map_err(|error| format!("it is not YAML that usher can read: {error}"))?;
    documents.retain(|document| !document.is_null());
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_else(|| Map::new().into())),
        many => Err(format!("it has {many} documents; give each policy a ConfigMap of its own")),
    }
}

fn stock_name(fields: &Fields<'_>) -> Result<Option<String>, String> {
    match fields.text("stock")? {
        Some(name) if stock::module(&name).is_none() => {
            Err(format!("there is no stock policy {name:?}; {}", suggest(&name, &Vec::from_iter(stock::names()))))
        }
        name => Ok(name),
    }
}

fn mode(fields: &Fields<'_>) -> Result<Mode, String> {
    match fields.text("mode")?.as_deref() {
        None | Some("enforce") => Ok(Mode::Enforce),
        Some("shadow") => Ok(Mode::Shadow),
        Some(other) => Err(format!("mode is {other:?}; {}", suggest(other, &["enforce", "shadow"]))),
    }
}

fn priority(fields: &Fields<'_>) -> Result<i32, String> {
    let Some(value) = fields.get("priority") else { return Ok(0) };
    let number = value.as_i64().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("priority is {value}; write a whole number, such as 10"))
}

fn replaces(fields: &Fields<'_>) -> Result<Vec<Text>, String> {
    let parts = fields.texts("replaces")?.unwrap_or_default();
    if let Some(part) = parts.iter().find(|part| !STANDARD_PARTS.contains(&part.as_str())) {
        return Err(format!("replaces: {STANDARD} has no part {part:?}; {}", suggest(part, &STANDARD_PARTS)));
    }
    let parts = [parts, waived(fields)?].concat();
    Ok(STANDARD_PARTS.into_iter().filter(|known| parts.iter().any(|part| part == known)).map(Text::from).collect())
}

fn allows_not_needed(fields: &Fields<'_>) -> Result<bool, String> {
    let verdicts = fields.texts("allow")?.unwrap_or_default();
    match verdicts.iter().find(|verdict| *verdict != NOT_NEEDED) {
        Some(other) => Err(format!("allow: there is no verdict {other:?}; {}", suggest(other, &[NOT_NEEDED]))),
        None => Ok(!verdicts.is_empty()),
    }
}

/// A policy with `stock: standard` is asked nothing, and takes over the safeguards that it waives.
fn waived(fields: &Fields<'_>) -> Result<Vec<String>, String> {
    if fields.text("stock")?.as_deref() != Some(STANDARD) {
        return Ok(Vec::new());
    }
    let config = fields.get("config").map(|config| Fields::of(config, "config")).transpose()?;
    let waived = config.map(|config| config.texts("waive")).transpose()?.flatten().unwrap_or_default();
    if let Some(part) = waived.iter().find(|part| !SAFEGUARDS.contains(&part.as_str())) {
        return Err(format!("config.waive: {STANDARD} has no safeguard {part:?}; {}", suggest(part, &SAFEGUARDS)));
    }
    if waived.is_empty() {
        return Err(format!(
            "{STANDARD} is always on; remove this policy, or list safeguards to turn off in config.waive"
        ));
    }
    Ok(waived)
}

fn config(fields: &Fields<'_>) -> Result<Map<String, Value>, String> {
    match fields.get("config") {
        None => Ok(Map::new()),
        Some(Value::Object(config)) => Ok(config.clone()),
        Some(other) => Err(format!("config is {}; write keys and values", kind(other))),
    }
}
