//! One object of a user's file, as far as a simulation has a use for it.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use serde_json::Value;

use super::Scenario;
use crate::facts::{NodeFacts, Text, wire};
use crate::input::{self, Document, Problem};
use crate::plan::{Plan, secret_hash};
use crate::policy::Source;

pub enum Object {
    Plan(Box<Plan>),
    Node(Box<NodeFacts>),
    Secret {
        name: Text,
        hash: Text,
    },
    Policy(Source),
    /// Something that a policy may read.
    Other(Value),
}

impl Object {
    pub fn from_document(document: &Document) -> Result<Self, Problem> {
        let (kind, api_version) = (document.kind(), document.api_version());
        // A misspelt kind or version of ours is an error. It would otherwise be ignored as another program's object.
        let known = [(Plan::KIND, Plan::API_VERSION), ("Scenario", Scenario::API_VERSION)];
        let is_known = known.iter().any(|(known_kind, _)| kind == *known_kind);
        for (known_kind, known_version) in known {
            if kind == known_kind
                && api_version != known_version
                && (api_version.is_empty() || api_version.contains("cattle"))
            {
                return Err(
                    document.error("apiVersion", format!("a {kind} has the apiVersion {known_version}; write that"))
                );
            }
            if !is_known && api_version == known_version {
                return Err(document.error("kind", format!("{api_version} has only the kind {known_kind}; write that")));
            }
        }
        document.unlabelled_policy().map_or(Ok(()), Err)?;
        let object = if document.is::<Plan>() {
            Self::Plan(Box::new(document.plan()?))
        } else if document.is::<Node>() {
            Self::Node(Box::new(document.parse::<wire::Node>()?.into()))
        } else if document.is::<Secret>() {
            Self::Secret { name: document.name().into(), hash: secret_hash(&document.parse()?).into() }
        } else if document.is::<ConfigMap>()
            && let Some(source) = Source::from_config_map(&document.parse()?)
        {
            Self::Policy(source)
        } else {
            return Ok(Self::Other(document.value.clone()));
        };
        if document.name().is_empty() {
            return Err(document.error("metadata.name", format!("this {kind} has no name; set metadata.name")));
        }
        Ok(object)
    }

    /// An object that is written inside another.
    pub fn from_value(value: &Value) -> Result<Self, String> {
        let documents = input::parse("", value.to_string().as_bytes()).map_err(|problem| problem.message)?;
        match &documents[..] {
            [one] if !one.kind().is_empty() => Self::from_document(one).map_err(|problem| problem.message),
            _ => Err("give one object, with its apiVersion, kind and metadata".to_owned()),
        }
    }
}
