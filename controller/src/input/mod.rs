//! The one place that reads users' files, into documents that remember where each value was written.
//!
//! A file means here what it would mean to `kubectl apply`.

mod conform;
mod document;
mod files;
mod meant;
mod place;
mod problem;
mod scalar;
mod source;
#[cfg(test)]
mod tests;
mod yaml;

pub use document::Document;
pub use files::{expand, parse, read, read_file};
pub use problem::{Problem, Severity, nearest};

/// Three times the YAML of 5,000 busy nodes.
pub const MAX_FILE_BYTES: usize = 256 << 20;
pub const MAX_DEPTH: usize = 100;
/// The memory that one file's values may take, by estimate.
pub const MAX_VALUE_BYTES: usize = 512 << 20;
/// How much of that may be copies made by anchors and aliases.
pub const MAX_ALIAS_BYTES: usize = 64 << 20;
