//! Small helpers for writing reasons.

/// Lists up to three names, and counts the rest.
///
/// ```
/// # use usher_sdk::words;
/// assert_eq!(words::list(["a"]), "a");
/// assert_eq!(words::list(["a", "b", "c"]), "a, b and c");
/// assert_eq!(words::list(["a", "b", "c", "d", "e"]), "a, b, c and 2 more");
/// ```
pub fn list(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(3).map(|name| name.to_string()).collect();
    join(first, names.count())
}

fn join(mut names: Vec<String>, more: usize) -> String {
    if more > 0 {
        names.push(format!("{more} more"));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// A number with its noun, which takes an `s` unless the number is 1.
///
/// ```
/// # use usher_sdk::words;
/// assert_eq!(words::count(1, "node"), "1 node");
/// assert_eq!(words::count(2, "node"), "2 nodes");
/// ```
pub fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
