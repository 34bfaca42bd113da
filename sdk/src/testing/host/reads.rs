//! The world's reads.

use super::{json_at, see};
use crate::host::types::Availability;

pub fn granted() -> Vec<String> {
    see(|cluster| cluster.reads.keys().filter(|name| !name.contains('/')).cloned().collect())
}

pub fn state(read: &str) -> Availability {
    see(|cluster| cluster.reads[read].state.clone())
}

pub fn as_of(read: &str) -> Option<i64> {
    see(|cluster| Some(cluster.reads[read].as_of))
}

pub fn count(read: &str) -> u32 {
    see(|cluster| cluster.reads[read].items.len() as u32)
}

pub fn column(read: &str, path: &[String]) -> Vec<Option<String>> {
    (0..count(read)).map(|item| field(read, item, path)).collect()
}

pub fn field(read: &str, item: u32, path: &[String]) -> Option<String> {
    see(|cluster| json_at(&cluster.reads[read].items[item as usize], path.iter().map(String::as_str)))
}
