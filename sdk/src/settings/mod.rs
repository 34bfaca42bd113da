//! Kinds of value that policies' settings share.

mod amount;
mod glob;
mod selector;
mod version;

pub use amount::Amount;
pub use glob::Glob;
pub use selector::Selector;
pub use version::Version;
