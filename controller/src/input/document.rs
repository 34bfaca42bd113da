//! One object from a user's file.

use std::sync::Arc;

use k8s_openapi::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::conform::{self, Conformed};
use super::place::{Place, Span};
use super::source::Source;
use super::{Problem, nearest};
use crate::plan::Plan;

#[derive(Clone, Debug)]
pub struct Document {
    /// Always an object.
    pub value: Value,
    source: Arc<Source>,
    place: Place,
    /// The keys that are written a second time.
    repeated: Vec<Span>,
}

impl Document {
    pub const SCENARIO_API_VERSION: &str = "usher.upgrade.cattle.io/v1";

    pub(super) fn new(value: Value, source: Arc<Source>, place: Place, repeated: Vec<Span>) -> Self {
        Self { value, source, place, repeated }
    }

    /// An object from the API server. Its problems go under its kind and name, and have no line.
    pub fn from_cluster<K: Resource>(mut value: Value) -> Self {
        let text = |pointer| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let name = format!("{} {}/{}", K::KIND, text("/metadata/namespace"), text("/metadata/name"));
        // The items of an API list have no `apiVersion` or `kind`, so add them.
        if let Some(fields) = value.as_object_mut() {
            fields.extend([("apiVersion".into(), K::API_VERSION.into()), ("kind".into(), K::KIND.into())]);
        }
        Self::new(value, Source::without_text(name), Place::default(), Vec::new())
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn is<K: Resource>(&self) -> bool {
        self.kind() == K::KIND && self.api_version() == K::API_VERSION
    }

    /// An error if the `kind` or `apiVersion` looks like a misspelling of one that usher reads.
    pub fn misnamed(&self) -> Option<Problem> {
        let (api_version, kind) = (self.api_version(), self.kind());
        let group = api_version.split('/').next().unwrap_or_default();
        // Other projects have a kind Plan too.
        let has_upgrade = self.value["spec"]["upgrade"]["image"].is_string() && nearest(kind, [Plan::KIND]).is_some();
        let (right_version, right_kind) = if kind == "Scenario" && api_version.contains("cattle") {
            (Self::SCENARIO_API_VERSION, "Scenario")
        } else if has_upgrade || strsim::levenshtein(group, Plan::GROUP) <= 2 {
            (Plan::API_VERSION, Plan::KIND)
        } else if api_version.trim().eq_ignore_ascii_case("v1") {
            let is_near =
                |known: &&str| strsim::damerau_levenshtein(&kind.trim().to_lowercase(), &known.to_lowercase()) <= 1;
            match ["ConfigMap", "List", "Node", "Secret"].into_iter().find(is_near) {
                Some(known) => ("v1", known),
                None if kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) => return None,
                None => {
                    return Some(
                        self.error("kind", format!("{kind:?} is not a kind; write one such as Node or Secret")),
                    );
                }
            }
        } else {
            return None;
        };
        let path = if kind == right_kind { "apiVersion" } else { "kind" };
        let message = format!("a {right_kind} has apiVersion: {right_version} and kind: {right_kind}; write them so");
        ((api_version, kind) != (right_version, right_kind)).then(|| self.error(path, message))
    }

    /// An error at a path such as `spec.secrets[0].name`, or at the nearest field above it that the file has.
    pub fn error(&self, path: &str, message: impl AsRef<str>) -> Problem {
        self.error_at(self.place.find(path).span(), message)
    }

    pub fn warning(&self, path: &str, message: impl AsRef<str>) -> Problem {
        self.error(path, message).into_warning()
    }

    /// An error at a line, counted from 1, within the string at `path`. Only a `
    /// ` block maps to the file's lines.
    pub fn error_in_text(&self, path: &str, line: usize, message: impl AsRef<str>) -> Problem {
        let place = self.place.find(path);
        let after_key = self.source.text.get(place.span().range().end..).unwrap_or_default();
        let mut lines = after_key.split_inclusive('\n');
        let header = lines.next().unwrap_or_default();
        if !header.trim_start_matches([':', ' ']).starts_with('|') || line == 0 {
            return self.error(path, message);
        }
        let start =
            place.span().range().end + header.len() + lines.by_ref().take(line - 1).map(str::len).sum::<usize>();
        let text = lines.next().unwrap_or_default();
        let indent = text.len() - text.trim_start_matches(' ').len();
        self.error_at(Span::new(start + indent, start + text.len()), message)
    }

    fn error_at(&self, span: Span, message: impl AsRef<str>) -> Problem {
        if self.source.text.is_empty() {
            return Problem::about(&self.source.name, message);
        }
        let problem = Problem::error(&self.source, span, message);
        if self.kind() == "Secret" { problem.without_excerpt() } else { problem }
    }

    /// A scalar as the file spells it: `1.30`, where the value is 1.3.
    pub(super) fn written(&self, path: &str) -> &str {
        self.source.text.get(self.place.find(path).value.range()).unwrap_or_default()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.deserialize(&self.value)
    }

    fn deserialize<T: DeserializeOwned>(&self, value: &Value) -> Result<T, Problem> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let path = Some(error.path().to_string()).filter(|path| path != ".").unwrap_or_default();
            let cause = error.inner().to_string();
            let wants_text = ["integer", "floating point", "boolean"]
                .iter()
                .any(|found| cause.starts_with(&format!("invalid type: {found}")) && cause.contains("string"));
            // serde lists the known names between backticks, after the unknown one.
            let mut quoted = cause.split('`').skip(1).step_by(2);
            let unknown = quoted.next().filter(|_| cause.starts_with("unknown "));
            let message = match unknown.and_then(|word| Some((word, nearest(word, quoted)?))) {
                _ if self.kind() == "Secret" => {
                    format!("{path} is malformed; data takes base64, and stringData quoted text")
                }
                Some((word, known)) => format!("{word} is unknown here; did you mean {known}?"),
                None if wants_text => self.not_text(&path),
                None if path.is_empty() => cause.clone(),
                None => format!("{path}: {cause}"),
            };
            self.error(&path, message)
        })
    }

    pub(super) fn not_text(&self, path: &str) -> String {
        let written = self.written(path);
        let read_as = if super::scalar::resolve(written).is_boolean() { "true or false" } else { "a number" };
        format!("{path} must be text, and YAML reads {written} as {read_as}; write \"{written}\"")
    }

    /// The Plan as the API server would store it, or the first reason for which that would refuse it.
    pub fn plan(&self) -> Result<Plan, Problem> {
        let Conformed { value, problems } = conform::plan(self);
        problems.into_iter().find(Problem::is_error).map_or_else(|| self.deserialize(&value), Err)
    }

    /// Every reason for which the API server would refuse the Plan, and a warning for all that it would drop.
    pub fn plan_problems(&self) -> Vec<Problem> {
        conform::plan(self).problems.into_iter().chain(self.repeated_keys()).collect()
    }

    pub fn plan_warnings(&self) -> Vec<Problem> {
        self.plan_problems().into_iter().filter(|problem| !problem.is_error()).collect()
    }

    /// A warning for each key that a mapping has twice.
    pub fn repeated_keys(&self) -> impl Iterator<Item = Problem> {
        self.repeated.iter().take(conform::MOST_PROBLEMS).map(|span| {
            let key = self.source.text.get(span.range()).unwrap_or_default();
            let remedy =
                if matches!(key, "apiVersion" | "kind") { "put a line of --- between objects" } else { "remove one" };
            self.error_at(*span, format!("{key} is set twice, and only the last counts; {remedy}")).into_warning()
        })
    }
}
