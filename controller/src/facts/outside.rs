//! Facts that are fetched on demand, and so may be pending or unavailable.

use serde_json::Value;

use super::{Text, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub enum Availability<T> {
    Known(T),
    /// Why it cannot be had, and the remedy.
    Unavailable(Text),
}

/// The answers of one Plan's channel since the controller started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChannelFacts {
    pub url: Text,
    /// The last good answer.
    pub version: Option<Text>,
    /// Set while the latest request has failed.
    pub error: Option<Text>,
    /// That is only another usher saying that no version has soaked yet.
    pub is_soaking: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeaseFacts {
    pub exists: bool,
    /// When the controller last saw the Lease renewed. Seeing it for the first time does not count.
    pub renewed: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReadKey {
    pub policy: Text,
    pub name: Text,
}

/// A read with a `url`, and the values of the placeholders that it has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    pub read: ReadKey,
    pub plan: Option<Text>,
    pub version: Option<Text>,
    pub node: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// Objects, or a query's samples as `{"labels": {…}, "value": number}`.
    pub items: Vec<Value>,
    /// When the query was sent. None for watched objects, which are always current.
    pub fetched: Option<Timestamp>,
    /// From then on the answer is too old to use.
    pub stale_at: Option<Timestamp>,
}
