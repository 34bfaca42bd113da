//! Puts stand-ins in the place of values that may be secret.
//!
//! Equal values get the same stand-in and others another, so an edit still shows as one. A stand-in is a running number,
//! and tells nothing of its value.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::pare::is_own;
use super::policy_words::Trusted;
use crate::cluster::LEDGER_KEY;
use crate::facts::Exit;
use crate::plan::names;
use crate::policy::{MANIFEST_KEY, Manifest};

/// A longer annotation of another program is taken to be a copy of an object.
const LONGEST_ANNOTATION: usize = 256;
/// A variable's value of this length is no common word, and is taken out of messages too.
const TELLING_VALUE: usize = 12;
const SECRET_WORDS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "token",
    "secret",
    "credential",
    "apikey",
    "privatekey",
    "accesskey",
    "authorization",
];
/// What stands for a container's last words when it has left none.
const KUBELETS_REASONS: [&str; 4] = ["OOMKilled", "Unknown", "StartError", "ContainerCannotRun"];
/// What usher looks for in a termination message, to tell a lost container or a missing shell.
const TELLING_PHRASES: [&str; 2] = ["used to be Running", "/bin/sh"];
/// The labels of usher's own ConfigMaps.
const OWN_LABELS: [&str; 4] = [names::CONTROLLER_LABEL, names::HISTORY_LABEL, names::POLICY_LABEL, names::NOTIFY_LABEL];
/// Their keys, which still tell them when a read's `fields` has left the labels out.
const OWN_KEYS: [&str; 5] = [LEDGER_KEY, "journal.json", "recent.jsonl", MANIFEST_KEY, "notify.yaml"];
/// The fields that quote a container or an error.
const PROSE: [&str; 6] = ["message", "reason", "text", "cause", "detail", "error"];

#[derive(Default)]
pub(super) struct Withholder {
    stand_ins: HashMap<String, String>,
    /// The Plans' names, which `prepare` may wait for.
    pub plans: BTreeSet<String>,
    pub trusted: Trusted,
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
        self.urls("", value);
    }

    /// For an object of any kind, in which a field's name is the only clue.
    pub fn clean_granted(&mut self, object: &mut Value) {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        let (namespace, name, is_config_map) = (text("namespace"), text("name"), object["kind"] == "ConfigMap");
        let is_ushers = OWN_LABELS.iter().any(|label| object["metadata"]["labels"].get(label).is_some());
        let data = object.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_config_map);
        for (key, value) in data.into_iter().flatten() {
            let gives = |key: Option<&String>| self.sources.contains(&(namespace.clone(), name.clone(), key.cloned()));
            let is_withheld = is_ushers || OWN_KEYS.contains(&&**key) || gives(None) || gives(Some(key));
            if is_withheld || value.as_str().is_some_and(sets_a_secret) {
                self.replace(value);
            }
        }
        // Nothing can be recognised in these bytes.
        let binary = object.get_mut("binaryData").and_then(Value::as_object_mut);
        binary.into_iter().flatten().for_each(|(_, value)| self.replace(value));
        self.granted_messages(object);
        self.walk("", object, true);
        self.urls("", object);
    }

    /// For text that may be JSON.
    pub fn clean_embedded(&mut self, text: &mut String) {
        self.embedded("", text, false);
        self.urls_in_field("", text);
    }

    /// Writes a policy's manifest anew, which leaves out the comments.
    pub fn clean_manifest(&mut self, text: &str) -> String {
        match Manifest::document(text) {
            Ok(mut manifest @ (Value::Object(_) | Value::Null)) => {
                self.walk("", &mut manifest, true);
                self.urls("", &mut manifest);
                manifest.to_string()
            }
            // No part of it can be told from a secret. The open bracket keeps the policy broken.
            _ => format!("[{}", self.stand_in(text)),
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

    fn walk(&mut self, key: &str, value: &mut Value, by_name: bool) {
        match (key, value) {
            ("labels" | "matchLabels", _) => {}
            ("annotations", Value::Object(annotations)) => self.annotations(annotations),
            ("env" | "envs" | "extraEnv" | "httpHeaders", variables @ (Value::Array(_) | Value::Object(_))) => {
                self.variables(variables);
            }
            ("command" | "args", Value::Array(words)) => words.iter_mut().for_each(|word| self.argument(word)),
            ("terminated", Value::Object(end)) => {
                end.get_mut("message").into_iter().for_each(|message| self.termination(message));
                end.iter_mut().for_each(|(key, field)| self.walk(key, field, by_name));
            }
            // Labels are kept, so what selects by them is too.
            ("nodeSelector", Value::Object(_)) => {}
            // People write the credential itself here. What was no name must not become one.
            ("tokenSecret" | "caSecret" | "pullSecret", Value::String(name)) if !names::is_dns_subdomain(name) => {
                *name = format!("<{}>", self.stand_in(name));
            }
            ("pullSecret", Value::String(_)) => {}
            ("pullSecret", Value::Object(fields)) if fields.keys().all(|key| key == "name" || key == "key") => {}
            (_, value) if by_name && (sounds_secret(key) || key == "hashInput") => self.replace_leaves(value),
            (_, Value::String(text)) if by_name => self.embedded(key, text, true),
            (_, Value::String(text)) => self.prose(key, text),
            (_, Value::Array(items)) => items.iter_mut().for_each(|item| self.walk(key, item, by_name)),
            (_, Value::Object(fields)) => {
                self.failure(fields);
                fields.iter_mut().for_each(|(key, field)| self.walk(key, field, by_name));
            }
            _ => {}
        }
    }

    fn embedded(&mut self, key: &str, text: &mut String, by_name: bool) {
        match serde_json::from_str::<Value>(text) {
            Ok(mut value) if value.is_object() || value.is_array() => {
                let before = value.clone();
                self.walk("", &mut value, by_name);
                if value != before {
                    *text = value.to_string();
                }
            }
            _ => self.prose(key, text),
        }
    }

    fn prose(&mut self, key: &str, text: &mut String) {
        // Nothing marks the end of a container's last words, so whatever follows goes with them.
        if let Some(at) = Exit::last_words_in(text).filter(|at| !KUBELETS_REASONS.contains(&&text[*at..])) {
            let stand_in = self.stand_in(&text[at..]);
            text.replace_range(at.., &stand_in);
        }
        let quoted = self.quotable.iter().filter(|value| PROSE.contains(&key) && text.contains(*value));
        for value in Vec::from_iter(quoted.cloned()).iter().rev() {
            *text = text.replace(value, &self.stand_in(value));
        }
    }

    /// A container can write anything there, also what it has from a Secret.
    fn termination(&mut self, message: &mut Value) {
        let Some(text) = message.as_str().filter(|text| !text.trim().is_empty()) else { return };
        let kept = TELLING_PHRASES.into_iter().filter(|phrase| text.contains(phrase)).flat_map(|phrase| [" ", phrase]);
        *message = (self.stand_in(text) + &String::from_iter(kept)).into();
    }

    /// Keeps the shape and the types, so that a policy can still parse it.
    fn replace_leaves(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace_leaves(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.replace_leaves(field)),
            Value::Number(number) => *number = 0.into(),
            Value::String(text) if !is_stand_in(text) => {
                self.quotable.extend((text.len() >= TELLING_VALUE / 2).then(|| text.clone()));
                self.replace(value);
            }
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
                self.walk("", &mut spec, false);
                *text = serde_json::json!({"spec": spec}).to_string();
            } else if !is_own(key) && (is_copy || sounds_secret(key)) {
                self.replace(value);
            } else {
                self.embedded("", text, false);
            }
        }
    }

    pub fn replace(&mut self, value: &mut Value) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if !text.is_empty() && !value.is_null() {
            *value = self.stand_in(&text).into();
        }
    }
}

pub fn is_stand_in(text: &str) -> bool {
    text.strip_prefix("withheld-").is_some_and(|number| number.parse::<usize>().is_ok())
}

/// `secretName` and `tokenPath` only say where a secret is.
fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-', '.'], "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
        && !["name", "ref", "path", "file"].iter().any(|it| name.ends_with(it))
}

/// Whether a file has a line such as `password: x` or `export TOKEN=x`. JSON is cleaned field by field instead.
fn sets_a_secret(file: &str) -> bool {
    let mut names = file.lines().filter_map(|line| line.split_once([':', '='])?.0.split_whitespace().last());
    names.any(sounds_secret) && serde_json::from_str::<Value>(file).is_err()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn granted(mut object: Value) -> Value {
        Withholder::default().clean_granted(&mut object);
        assert!(!object.to_string().contains("hunter2"), "{object}");
        object
    }

    #[test]
    fn a_granted_config_map_gives_away_nothing_of_ushers_own_nor_of_the_files_in_it() {
        let pinned =
            json!({"hashInput": "map[value:hunter2]", "pinned": {"upgrade": {"args": ["hunter2"]}}}).to_string();
        for key in OWN_KEYS {
            granted(json!({"kind": "ConfigMap", "data": {key: "hunter2"}}));
        }
        for label in OWN_LABELS {
            granted(json!({"kind": "ConfigMap", "metadata": {"labels": {label: "x"}}, "data": {"a": "hunter2"}}));
        }
        let data = json!({"copy": pinned, "app.yaml": "db:\n  password: hunter2", "open": "yes"});
        let map = granted(json!({"kind": "ConfigMap", "data": data, "binaryData": {"entries.jsonl.gz": "hunter2"}}));
        assert_eq!(map["data"]["open"], "yes");
    }

    #[test]
    fn all_that_lies_under_a_secret_name_is_withheld_and_keeps_its_shape() {
        let object = granted(json!({"credentials": {"keys": ["hunter2"], "pin": 1234, "used": true}, "size": 3}));
        assert_eq!(object, json!({"credentials": {"keys": ["withheld-1"], "pin": 0, "used": true}, "size": 3}));
    }

    #[test]
    fn last_words_are_withheld_wherever_they_are_quoted_though_no_variable_has_them() {
        let said = |words: &str| Exit { container: "upgrade".into(), code: 1, last_words: words.into() }.to_string();
        let (failure, end) = (said("…ter2; hunter2"), json!({"terminated": {"exitCode": 1, "message": "hunter2"}}));
        let mut object = json!({
            "annotations": {"mark.usher.upgrade.cattle.io/os": json!({"failure": {"m": failure}}).to_string()},
            "entries": [{"reason": failure, "waits": [{"message": format!("1 pod of its Job has failed: {failure}")}]}],
            "containerStatuses": [{"state": end, "lastState": end}],
            "message": said("OOMKilled"),
        });
        granted(object.clone());
        let (mut withholder, mut journal) = (Withholder::default(), object.to_string());
        withholder.clean_embedded(&mut journal);
        withholder.clean(&mut object);
        assert!(!format!("{object}{journal}").contains("ter2"), "{object}{journal}");
        assert_eq!(object["entries"][0]["reason"], said(&withholder.stand_in("…ter2; hunter2")));
        assert_eq!(object["message"], said("OOMKilled"));
    }

    #[test]
    fn a_manifest_loses_the_secrets_of_its_config_and_a_broken_one_is_withheld_and_stays_broken() {
        let mut withholder = Withholder::default();
        let clean = withholder.clean_manifest("pullSecret: login\nconfig: {apiToken: hunter2, most: 2} # hunter2");
        let wanted = json!({"pullSecret": "login", "config": {"apiToken": "withheld-1", "most": 2}});
        assert_eq!(Manifest::document(&clean), Ok(wanted));
        let mut status = json!({"message": "config: hunter2 is too short"});
        withholder.clean(&mut status);
        assert_eq!(status["message"], "config: withheld-1 is too short");
        assert_eq!(withholder.clean_manifest("pullSecret: Hunter2!"), r#"{"pullSecret":"<withheld-2>"}"#);
        for broken in ["# hunter2\nconfig: {a: [hunter2", "key=hunter2"] {
            let clean = withholder.clean_manifest(broken);
            assert!(!clean.contains("hunter2") && Manifest::document(&clean).is_err(), "{clean}");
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
