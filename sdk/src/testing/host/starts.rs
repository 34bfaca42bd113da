//! The world's past starts.

use super::see;

pub fn after(time: i64) -> Vec<(i64, String, String)> {
    see(|cluster| cluster.starts.kept.iter().filter(|(at, ..)| *at > time).cloned().collect())
}

pub fn missing_until() -> Option<i64> {
    see(|cluster| cluster.starts.missing_until)
}
