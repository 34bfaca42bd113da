//! A read's `fields`: the parts of each item that are kept. The controller has this file too.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

/// Every object keeps these, so that it can be told from the others.
const IDENTITY: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeptFields {
    written: Vec<String>,
    tree: Tree,
}

/// The keys to keep. With none, the whole value is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Tree(BTreeMap<String, Tree>);

impl KeptFields {
    pub(super) fn parse(written: Vec<String>, of_objects: bool) -> Result<Self, String> {
        if written.is_empty() {
            return Err("it is empty; list fields such as spec.nodeName, or leave it out".into());
        }
        let identity = IDENTITY.into_iter().filter(|_| of_objects);
        let unfit =
            |text| format!("{text:?} is not a field such as spec.nodeName or metadata.labels[example.com/team]");
        let paths =
            identity.chain(written.iter().map(String::as_str)).map(|text| keys(text).ok_or_else(|| unfit(text)));
        let mut paths = paths.collect::<Result<Vec<_>, _>>()?;
        // A shorter path comes later, and takes in what lies below it.
        paths.sort_by_key(|keys| std::cmp::Reverse(keys.len()));
        let mut tree = Tree::default();
        for keys in paths {
            keys.into_iter().fold(&mut tree, |tree, key| tree.0.entry(key.into()).or_default()).0.clear();
        }
        Ok(Self { written, tree })
    }

    /// Drops every other field. A path goes through a list to each of its items.
    pub fn apply(&self, item: &mut Value) {
        self.tree.apply(item);
    }

    /// Whether any of what lies at a path is kept. Positions in lists are passed over.
    pub fn reach(&self, path: &[String]) -> bool {
        let step = |tree: &'_ Tree, key: &String| tree.0.is_empty() || key.parse::<usize>().is_ok();
        let end = path.iter().try_fold(&self.tree, |tree, key| tree.0.get(key).or(step(tree, key).then_some(tree)));
        end.is_some()
    }
}

impl Tree {
    fn apply(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => {
                let kept = self.0.iter().filter_map(|(key, tree)| {
                    let (key, mut value) = fields.remove_entry(key)?;
                    tree.apply(&mut value);
                    Some((key, value))
                });
                // A new map has none of the room of the old one.
                *value = Value::Object(kept.collect());
            }
            _ => {}
        }
    }
}

/// Keys are joined by dots, and square brackets hold one that has dots itself.
fn keys(text: &str) -> Option<Vec<&str>> {
    let (mut keys, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() || keys.is_empty() {
        let (key, after) = match rest.strip_prefix('[') {
            Some(inside) => inside.split_once(']').map(|(key, after)| (key.trim_matches(['"', '\'']), after))?,
            None => {
                let key = rest.strip_prefix('.').or(keys.is_empty().then_some(rest))?;
                key.split_at(key.find(['.', '[']).unwrap_or(key.len()))
            }
        };
        // A position, a wildcard or a test would match no key, and the field would be lost in silence.
        let is_position = rest.starts_with('[') && key.parse::<usize>().is_ok();
        if key.is_empty() || is_position || key.contains(['*', '=', ',', ']']) {
            return None;
        }
        keys.push(key);
        rest = after;
    }
    Some(keys)
}

impl fmt::Display for KeptFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(written: &[&str]) -> Result<KeptFields, String> {
        KeptFields::parse(written.iter().map(|&text| text.into()).collect(), true)
    }

    #[test]
    fn the_listed_fields_stay_through_lists_and_so_does_the_name() {
        let fields = parse(&["spec.containers.image", "metadata.labels[a.io/b]", "status.x.y", ".status"]).unwrap();
        let mut pod = json!({
            "kind": "Pod",
            "metadata": {"name": "web", "uid": "1", "labels": {"a.io/b": "c", "d": "e"}},
            "spec": {"nodeName": "a", "containers": [{"name": "one", "image": "i"}, {"name": "two"}]},
            "status": {"phase": "Running"},
        });
        fields.apply(&mut pod);
        let expected = json!({
            "kind": "Pod",
            "metadata": {"name": "web", "labels": {"a.io/b": "c"}},
            "spec": {"containers": [{"image": "i"}, {}]},
            "status": {"phase": "Running"},
        });
        assert_eq!(pod, expected);

        let reach = |path: &str| fields.reach(&Vec::from_iter(path.split_whitespace().map(String::from)));
        assert_eq!(["", "spec", "spec containers 0 image", "status phase"].map(reach), [true; 4]);
        assert_eq!(["spec nodeName", "spec containers 0 name", "data"].map(reach), [false; 3]);
    }

    #[test]
    fn what_would_match_no_key_is_refused() {
        for text in ["", "a..b", "a.", "a[b", "a[0].b", "a[*].b", "a[type=Ready]", "a,b", "a[b]c"] {
            assert!(parse(&[text]).unwrap_err().contains("is not a field"), "{text}");
        }
    }
}
