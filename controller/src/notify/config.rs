//! `notify.yaml`.

use std::str::FromStr;

use k8s_openapi::api::core::v1::ConfigMap;
use strum::VariantNames;

use super::Format;
use crate::facts::clip;
use crate::plan::names::NOTIFY_LABEL;
use crate::policy::{Fields, Manifest, SecretKey, Selection, decode, suggest};

pub const KEY: &str = "notify.yaml";
pub const MAX_NOTIFIERS: usize = 16;

/// Every key, with what the manual says of it.
pub const FIELDS: [(&str, &str); 6] = [
    ("format", "Required. One of the formats below."),
    (
        "addressSecret",
        "Required. The name of a Secret whose key `address` has the URL, or `{name, key}`. A `user:password@` in the URL \
         is sent as basic authentication.",
    ),
    ("plans", "The Plans to tell of: names, with `*` and `?` as wildcards. By default, every Plan."),
    ("exceptPlans", "Plans to leave out, in the same form."),
    (
        "level",
        "`error` tells of failures, waits for a person, a standstill and gaps in the history. `info`, the default, adds \
         each rollout's start and end. `all` adds each node that is done or skipped, deleted Plans, pauses, approvals, \
         waivers, retries, skips and policy changes.",
    ),
    ("cluster", "A name to begin each message with."),
];
const CLUSTER_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Notifier {
    pub format: Format,
    pub address: SecretKey,
    pub selection: Selection,
    pub level: Level,
    /// What the messages call this cluster.
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// Failures, and waits for a person.
    Error,
    /// Also the start and the end of each rollout.
    #[default]
    Info,
    /// Also each node's outcome, and what people do.
    All,
}

impl Notifier {
    /// None if it has no notify label, or one that says `false`.
    pub fn read(map: &ConfigMap) -> Option<Result<Self, String>> {
        let label = map.metadata.labels.as_ref()?.get(NOTIFY_LABEL).filter(|value| *value != "false")?;
        if label != "true" {
            return Some(Err(format!(
                "its label {NOTIFY_LABEL} is {label:?}; write \"true\", or \"false\" to turn it off"
            )));
        }
        let text = map.data.as_ref().and_then(|data| data.get(KEY)).map(String::as_bytes);
        let Some(bytes) = text.or_else(|| Some(&map.binary_data.as_ref()?.get(KEY)?.0)) else {
            return Some(Err(format!("it has no key {KEY}; put format and addressSecret under that key")));
        };
        let read = decode(bytes).map_err(str::to_owned).and_then(|yaml| Self::parse(&yaml));
        Some(read.map_err(|fault| clip(&format!("{KEY}: {fault}"), 500)))
    }

    fn parse(yaml: &str) -> Result<Self, String> {
        let document = Manifest::document(yaml)?;
        if !document.is_object() {
            return Err("write keys and values, such as `format: slack`".to_owned());
        }
        let (fields, mut faults) = (Fields::of(&document, "")?, Vec::new());
        if fields.get("address").or(fields.get("url")).is_some() {
            return Err("an address is a credential; put it in a Secret, and name that in addressSecret".to_owned());
        }
        fields.only(&FIELDS.map(|(key, _)| key))?;
        let formats = Format::VARIANTS.join(", ");
        let notifier = Self {
            format: one_of(&fields, "format")?.ok_or_else(|| format!("format is missing; use one of {formats}"))?,
            address: SecretKey::read(&fields, "addressSecret", "address")?
                .ok_or("addressSecret is missing; name the Secret whose key `address` has the URL")?,
            selection: Selection::read(&fields, &mut faults),
            level: one_of(&fields, "level")?.unwrap_or_default(),
            cluster: fields.text("cluster")?.map(|name| clip(&name, CLUSTER_BYTES)).filter(|name| !name.is_empty()),
        };
        faults.into_iter().next().map_or(Ok(notifier), Err)
    }
}

fn one_of<T: FromStr + VariantNames>(fields: &Fields<'_>, key: &str) -> Result<Option<T>, String> {
    let parse = |word: String| word.parse().map_err(|_| format!("{key} is {word:?}; {}", suggest(&word, T::VARIANTS)));
    fields.text(key)?.map(parse).transpose()
}
