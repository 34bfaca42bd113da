//! Strings that are cheap to copy and, across a fleet, stored once.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use super::line::clip;
use super::line::one_line;

pub type Text = Arc<str>;

/// Labels or annotations, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs(Box<[(Text, Text)]>);

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.text(key).map(|value| &**value)
    }

    pub fn text(&self, key: &str) -> Option<&Text> {
        let at = self.0.binary_search_by(|(known, _)| (**known).cmp(key)).ok()?;
        Some(&self.0[at].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// A copy with one key set, or removed.
    pub fn with(&self, key: &str, value: Option<&str>) -> Self {
        let others = self.0.iter().filter(|(known, _)| &**known != key).cloned();
        others.chain(value.map(|value| (key.into(), value.into()))).collect()
    }

    /// The items of a comma-separated value.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        let items = self.get(key).unwrap_or_default().split(',');
        items.map(str::trim).filter(|item| !item.is_empty())
    }

    /// Whether a comma-separated value has the item.
    pub fn lists(&self, key: &str, item: &str) -> bool {
        self.list(key).any(|listed| listed == item)
    }

    pub(super) fn share(&mut self, pool: &mut Pool) {
        for (key, value) in &mut self.0 {
            pool.share(key);
            pool.share(value);
        }
    }
}

impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Text, Text)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        Self(pairs.into())
    }
}

/// Makes equal strings share one allocation.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    texts: HashSet<Text>,
    sweep_at: usize,
}

impl Pool {
    pub fn share(&mut self, text: &mut Text) {
        if let Some(shared) = self.texts.get(text) {
            *text = shared.clone();
            return;
        }
        if self.texts.len() >= self.sweep_at {
            self.texts.retain(|text| Arc::strong_count(text) > 1);
            self.sweep_at = (self.texts.len() * 2).max(256);
        }
        self.texts.insert(text.clone());
    }
}

/// A digest of the parts, as twelve hex digits.
pub fn short_digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> Text {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update(part);
        digest.update([0]);
    }
    let mut hex = String::with_capacity(12);
    for byte in &digest.finalize()[..6] {
        let _ = write!(hex, "{byte:02x}");
    }
    hex.into()
}

/// Like [`clip`], but keeps the end: the last lines of a log matter most.
pub fn clip_start(text: &str, bytes: usize) -> String {
    let line = one_line(text);
    if line.len() <= bytes {
        return line;
    }
    let from = line.ceil_char_boundary(line.len() - bytes.saturating_sub('…'.len_utf8()));
    format!("…{}", &line[from..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_whole_characters_and_drops_escapes() {
        assert_eq!(clip("a\x1b[31m\nb\u{202e}", 40), "a [31m b");
        assert_eq!(clip("ééééé", 8), "éé…");
        assert_eq!(clip_start("one two three", 8), "…three");
    }

    #[test]
    fn a_list_ignores_spaces_and_empty_items() {
        let pairs: Pairs = [("retry", " os, ,k3s ")].into_iter().collect();
        assert_eq!(pairs.list("retry").collect::<Vec<_>>(), ["os", "k3s"]);
        assert_eq!(pairs.list("skip").count(), 0);
    }
}
