//! Puts stand-ins in the place of values that may be secret.
//!
//! Equal values get the same stand-in and others another, so an edit still shows as one. A stand-in is a running number,
//! and tells nothing of its value.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::pare::is_own;
use crate::plan::names;

/// A longer annotation of another program is taken to be a copy of an object.
const LONGEST_ANNOTATION: usize = 256;
/// A variable's value of this length is no common word, and is taken out of messages too.
const TELLING_VALUE: usize = 12;
const SECRET_WORDS: [&str; 8] =
    ["password", "passwd", "passphrase", "token", "secret", "credential", "apikey", "privatekey"];
/// The fields that quote a container or an error.
const PROSE: [&str; 6] = ["message", "reason", "text", "cause", "detail", "error"];

#[derive(Default)]
pub(super) struct Withholder {
    stand_ins: HashMap<String, String>,
    /// The Plans' names, which `prepare` may wait for.
    pub plans: BTreeSet<String>,
    /// The variables' values that a message might quote.
    quotable: BTreeSet<String>,
    /// The ConfigMaps that give containers variables: the namespace, the name, and the key unless all do.
    sources: BTreeSet<(String, String, Option<String>)>,
}

impl Withholder {
    pub fn stand_in(&mut self, value: &str) -> String {
        let next = self.stand_ins.len() + 1;
        self.stand_ins.entry(value.to_owned()).or_insert_with(|| format!("withheld-{next}")).clone()
    }

    /// For an object of a kind that usher knows.
    pub fn clean(&mut self, value: &mut Value) {
        self.walk("", value, false);
    }

    /// For an object of any kind, in which a field's name is the only clue.
    pub fn clean_granted(&mut self, object: &mut Value) {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        let (namespace, name, is_config_map) = (text("namespace"), text("name"), object["kind"] == "ConfigMap");
        let data = object.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_config_map);
        for (key, value) in data.into_iter().flatten() {
            let gives = |key: Option<&String>| self.sources.contains(&(namespace.clone(), name.clone(), key.cloned()));
            if gives(None) || gives(Some(key)) {
                self.replace(value);
            }
        }
        self.walk("", object, true);
    }

    /// For text that may be JSON.
    pub fn clean_embedded(&mut self, text: &mut String) {
        match serde_json::from_str::<Value>(text) {
            Ok(mut value) if value.is_object() || value.is_array() => {
                let before = value.clone();
                self.clean(&mut value);
                if value != before {
                    *text = value.to_string();
                }
            }
            _ => *text = self.without_credentials(text),
        }
    }

    /// For a manifest, whose `tokenSecret` and the like are names.
    pub fn clean_addresses(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.without_credentials(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_addresses(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.clean_addresses(field)),
            _ => {}
        }
    }

    /// Remembers where the containers of a pod or a Plan get their variables.
    pub fn note_sources(&mut self, namespace: &str, spec: &Value) {
        match spec {
            Value::Array(items) => items.iter().for_each(|item| self.note_sources(namespace, item)),
            Value::Object(fields) => {
                for source in ["configMapRef", "configMapKeyRef"].into_iter().filter_map(|key| fields.get(key)) {
                    let text = |key: &str| source[key].as_str().map(str::to_owned);
                    self.sources.insert((namespace.to_owned(), text("name").unwrap_or_default(), text("key")));
                }
                fields.values().for_each(|field| self.note_sources(namespace, field));
            }
            _ => {}
        }
    }

    /// Drops the user and the password of each URL in the text, and withholds the values of its query.
    pub fn without_credentials(&mut self, text: &str) -> String {
        let (mut clean, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("://") {
            let end = after.find(|c: char| c.is_whitespace() || "\"`<>\\".contains(c)).unwrap_or(after.len());
            let url;
            (url, rest) = after.split_at(end);
            let authority = url.split(['/', '?']).next().unwrap_or_default();
            let url = &url[authority.rfind('@').map_or(0, |at| at + 1)..];
            let (address, query) = url.split_once('?').map_or((url, None), |(address, query)| (address, Some(query)));
            clean.extend([before, "://", &self.without_credentials(address)]);
            for (at, pair) in query.into_iter().flat_map(|query| query.split('&')).enumerate() {
                let (key, value) = pair.split_at(pair.find('=').map_or(0, |at| at + 1));
                // A placeholder is filled in later, and decides what is fetched.
                let is_kept = value.is_empty() || value.starts_with(['{', '$']) || self.is_stand_in(value);
                let value = if is_kept { value.to_owned() } else { self.stand_in(value) };
                clean.extend([if at == 0 { "?" } else { "&" }, key, &value]);
            }
        }
        clean + rest
    }

    fn walk(&mut self, key: &str, value: &mut Value, by_name: bool) {
        match (key, value) {
            ("labels" | "matchLabels", _) => {}
            ("annotations", Value::Object(annotations)) => self.annotations(annotations),
            ("env" | "envs" | "extraEnv" | "httpHeaders", variables @ (Value::Array(_) | Value::Object(_))) => {
                self.variables(variables);
            }
            ("command" | "args", Value::Array(words)) => words.iter_mut().for_each(|word| self.argument(word)),
            (_, value @ Value::String(_)) if by_name && sounds_secret(key) => self.replace(value),
            (_, Value::String(text)) => {
                let quoted = self.quotable.iter().filter(|value| PROSE.contains(&key) && text.contains(*value));
                for value in Vec::from_iter(quoted.cloned()).iter().rev() {
                    *text = text.replace(value, &self.stand_in(value));
                }
                *text = self.without_credentials(text);
            }
            (_, Value::Array(items)) => items.iter_mut().for_each(|item| self.walk(key, item, by_name)),
            (_, Value::Object(fields)) => fields.iter_mut().for_each(|(key, field)| self.walk(key, field, by_name)),
            _ => {}
        }
    }

    /// A list of names and values, a list of `NAME=value`, or a map.
    fn variables(&mut self, variables: &mut Value) {
        match variables {
            Value::Object(values) => values.values_mut().for_each(|value| self.replace(value)),
            Value::Array(items) => {
                for item in items {
                    let is_secret = item["name"].as_str().is_some_and(sounds_secret);
                    let Some(value) = (if item.is_object() { item.get_mut("value") } else { Some(item) }) else {
                        continue;
                    };
                    let least = if is_secret { TELLING_VALUE / 2 } else { TELLING_VALUE };
                    self.quotable.extend(value.as_str().filter(|value| value.len() >= least).map(str::to_owned));
                    self.replace(value);
                }
            }
            _ => {}
        }
    }

    /// Keeps only the words by which one Plan is seen to wait for another.
    fn argument(&mut self, word: &mut Value) {
        let Some(text) = word.as_str().filter(|text| *text != "prepare" && !self.plans.contains(*text)) else { return };
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.'));
        let named: String = words.filter(|word| self.plans.contains(*word)).flat_map(|word| [" ", word]).collect();
        let script = if text.rsplit('/').next() == Some("upgrade.sh") { "/upgrade.sh" } else { "" };
        let flag = if text.starts_with('-') { "-" } else { "" };
        *word = format!("{flag}{}{named}{script}", self.stand_in(text)).into();
    }

    fn annotations(&mut self, annotations: &mut Map<String, Value>) {
        for (key, value) in annotations {
            let Value::String(text) = value else { continue };
            let is_copy = text.len() > LONGEST_ANNOTATION || text.starts_with(['{', '[']) || key.ends_with("/applied");
            if key == names::LAST_APPLIED {
                // Only its spec is ever read, for the fields that another CRD may have dropped.
                let applied = serde_json::from_str::<Value>(text).unwrap_or_default();
                let mut spec = if applied["kind"] == "Plan" { applied["spec"].clone() } else { Value::Null };
                self.clean(&mut spec);
                *text = serde_json::json!({"spec": spec}).to_string();
            } else if !is_own(key) && (is_copy || sounds_secret(key)) {
                self.replace(value);
            } else {
                self.clean_embedded(text);
            }
        }
    }

    fn replace(&mut self, value: &mut Value) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if !text.is_empty() && !value.is_null() {
            *value = self.stand_in(&text).into();
        }
    }

    fn is_stand_in(&self, text: &str) -> bool {
        text.strip_prefix("withheld-").is_some_and(|number| number.parse::<usize>().is_ok())
    }
}

/// `secretName` and `tokenPath` only say where a secret is.
fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-', '.'], "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
        && !["name", "ref", "path", "file"].iter().any(|it| name.ends_with(it))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_loses_its_password_and_the_values_of_its_query_wherever_it_stands() {
        let mut withholder = Withholder::default();
        for (text, clean) in [
            ("https://me:p@ss@host/a@b?token=t&x", "https://host/a@b?token=withheld-1&withheld-2"),
            ("see postgres://u:p@db and \"http://h/?k=t\".", "see postgres://db and \"http://h/?k=withheld-1\"."),
            ("redis://a:b@one,redis://c:d@two", "redis://two"),
            ("http://a/,http://c:d@two", "http://a/,http://two"),
            ("oci://registry/policy@sha256:ab", "oci://registry/policy@sha256:ab"),
            ("http://tickets/?plan={plan}&node=$(NODE)", "http://tickets/?plan={plan}&node=$(NODE)"),
        ] {
            assert_eq!(withholder.without_credentials(text), clean);
        }
    }

    #[test]
    fn arguments_go_on_naming_the_plan_that_they_wait_for() {
        let mut withholder = Withholder { plans: ["servers".to_owned()].into(), ..Withholder::default() };
        let mut spec =
            json!({"command": ["/bin/upgrade.sh"], "args": ["prepare", "servers", "--key=k; await servers"]});
        withholder.clean(&mut spec);
        let args = ["prepare", "servers", "-withheld-1 servers"];
        assert_eq!(spec, json!({"command": ["withheld-2/upgrade.sh"], "args": args}));
    }
}
