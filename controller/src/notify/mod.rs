//! Notifications: which entries of the history are told, and how each service takes them.

mod config;
mod format;
mod notice;
mod pace;
#[cfg(test)]
mod tests;

pub use config::{FIELDS, KEY, Level, MAX_NOTIFIERS, Notifier};
pub use format::Format;
pub use notice::Notice;
pub use pace::{Pace, limits};
