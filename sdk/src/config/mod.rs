//! JSON into typed values, with errors that name the key and the remedy.

mod error;
mod reader;
pub(crate) mod text;

pub use error::{ConfigError, ParseError};
use reader::{Reader, UnknownKeys};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads a policy's config. None at all is an empty one.
pub(crate) fn read<T: DeserializeOwned>(json: &str) -> Result<T, ConfigError> {
    let value = match parse(json)? {
        Value::Null => Value::Object(serde_json::Map::new()),
        value => value,
    };
    T::deserialize(Reader::new(&value, UnknownKeys::Refuse))
}

/// Reads a fact, of which the type may name only some fields. JSON's `null` is no fact.
pub(crate) fn read_fact<T: DeserializeOwned>(json: Option<String>) -> Result<Option<T>, ConfigError> {
    match json.as_deref().map(parse).transpose()? {
        None | Some(Value::Null) => Ok(None),
        Some(value) => T::deserialize(Reader::new(&value, UnknownKeys::Ignore)).map(Some),
    }
}

fn parse(json: &str) -> Result<Value, ConfigError> {
    serde_json::from_str(json).map_err(|_| ConfigError::new("", "is not JSON, or is nested too deeply"))
}

pub(crate) fn to_json(value: &Value) -> String {
    value.to_string()
}

/// A schema without references, so that a reader finds each setting's description in place.
pub(crate) fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
