//! The `retries` setting.

use std::borrow::Cow;

use usher_sdk::prelude::*;
use usher_sdk::serde::{Deserializer, Serializer, de::Error};

/// A number, or `unlimited`.
#[derive(Clone, Copy, PartialEq)]
pub enum Retries {
    Count(u32),
    Unlimited,
}

impl<'de> Deserialize<'de> for Retries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = || Error::custom("write a number such as 2, or unlimited");
        match String::deserialize(deserializer).map_err(|_| wrong())?.as_str() {
            "unlimited" => Ok(Self::Unlimited),
            count => count.parse().map(Self::Count).map_err(|_| wrong()),
        }
    }
}

impl Serialize for Retries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Unlimited => serializer.serialize_str("unlimited"),
        }
    }
}

impl JsonSchema for Retries {
    fn schema_name() -> Cow<'static, str> {
        "Retries".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "format": "count-or-unlimited"})
    }
}
