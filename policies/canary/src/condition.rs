//! A node condition, with the status that counts as healthy.

use usher_sdk::prelude::*;

/// A condition's name, or `Name=True` for one that is healthy when True.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "String")]
#[schemars(with = "String")]
pub struct Sign {
    kind: String,
    must_be_true: bool,
}

impl TryFrom<String> for Sign {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, status) = text.split_once('=').unwrap_or((&text, if text == "Ready" { "True" } else { "False" }));
        // A near miss would be a condition that no node has, and so would count for nothing.
        let misspelt =
            kind.is_empty() || kind.contains([' ', ',']) || (kind != "Ready" && kind.eq_ignore_ascii_case("ready"));
        if misspelt || !matches!(status, "True" | "False") {
            return Err(format!("\"{text}\" is not a condition such as Ready, DiskPressure or EtcdIsVoter=True"));
        }
        Ok(Self { kind: kind.into(), must_be_true: status == "True" })
    }
}

impl Sign {
    pub fn only_ready() -> Vec<Self> {
        vec![Self { kind: "Ready".into(), must_be_true: true }]
    }

    pub fn shows_on(&self, node: Node) -> bool {
        node.condition(&self.kind).is_some_and(|condition| condition.status == Status::True) == self.must_be_true
    }

    /// Since when the node has shown it; now if it does not. None if the condition is rightly absent.
    pub fn since(&self, node: Node) -> Option<Time> {
        match node.condition(&self.kind) {
            Some(condition) if (condition.status == Status::True) == self.must_be_true => Some(condition.since),
            None if !self.must_be_true => None,
            _ => Some(Time::now()),
        }
    }

    pub fn complaint(&self) -> String {
        format!("{} {}", if self.must_be_true { "is not" } else { "has" }, self.kind)
    }
}
