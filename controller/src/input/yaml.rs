//! Builds values and their places from the YAML parser's events, with anchors, merge keys and limits.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self as granit, Event, Parser, ScalarStyle};

use super::place::{Place, Span};
use super::source::Source;
use super::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_VALUE_BYTES, Problem, scalar};

// What a value and its place take in memory, roughly.
const VALUE_BYTES: usize = 128;
const MAPPING_BYTES: usize = 768;

#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    pub value: Value,
    pub place: Place,
}

/// One document, and the keys that it repeats.
pub(super) type Parsed = (Tree, Vec<Span>);

/// A collection that has not ended yet.
struct Open {
    tree: Tree,
    anchor: usize,
    /// The key that waits for its value, and whether it is the merge key.
    key: Option<(String, Span, bool)>,
}

pub(super) struct Builder<'a> {
    source: &'a Source,
    open: Vec<Open>,
    anchors: HashMap<usize, Tree>,
    repeated: Vec<Span>,
    bytes: usize,
    alias_bytes: usize,
    pub documents: Vec<Parsed>,
}

impl<'a> Builder<'a> {
    pub fn new(source: &'a Source) -> Self {
        let (open, anchors, repeated, documents) = Default::default();
        Self { source, open, anchors, repeated, bytes: 0, alias_bytes: 0, documents }
    }

    pub fn read_yaml(&mut self) -> Result<(), Problem> {
        self.read(&self.source.text, 0)
    }

    /// Adds the JSON value in one part of the source.
    pub fn read_json(&mut self, part: Range<usize>) -> Result<(), Problem> {
        let text = &self.source.text[part.clone()];
        let not_yaml = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        if !text.contains(not_yaml) {
            return self.read(text, part.start);
        }
        // Positions come from parsing a YAML-safe copy of the same length. The value comes from the original JSON.
        let blank = |c: char| if not_yaml(c) { "?".repeat(c.len_utf8()) } else { c.to_string() };
        self.read(&text.chars().map(blank).collect::<String>(), part.start)?;
        let exact = serde_json::from_str(text).map_err(|error| self.syntax_error(part.start, &error.to_string()))?;
        if let Some((tree, _)) = self.documents.last_mut() {
            tree.value = exact;
        }
        Ok(())
    }

    fn read(&mut self, text: &str, start: usize) -> Result<(), Problem> {
        let source = self.source;
        let offset = |marker: &granit::Marker| start + marker.byte_offset().unwrap_or_default();
        let options = granit::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| self.syntax_error(offset(error.marker()), &error.info()))?;
            let span = Span::new(offset(&span.start), offset(&span.end));
            self.take(event, span).map_err(|message| Problem::error(source, span, message))?;
        }
        Ok(())
    }

    fn syntax_error(&self, at: usize, cause: &str) -> Problem {
        let text = &self.source.text;
        // The parser may notice a fault only on the next line.
        let start = self.source.line_at(at).1;
        let before = self.source.line_at(start.saturating_sub(1)).1;
        let lines: Vec<&str> = text[before..].lines().take(2).collect();
        let any = |holds: &dyn Fn(&str) -> bool| lines.iter().any(|line| holds(line));
        let remedy = if cause.contains("tab") || any(&|line| line.trim_start_matches(' ').starts_with('\t')) {
            "indent with spaces, not tabs"
        } else if any(&|line| line.contains('\u{a0}')) {
            "a no-break space is here or on the line before, so type them again"
        } else if any(&|line| line.starts_with("```")) {
            "remove the Markdown fence"
        } else if any(&|line| line.trim_start().starts_with("//")) {
            "a comment starts with #, not //"
        } else if any(&|line| line.contains("{{")) {
            "render the template first"
        } else {
            "check the indentation and the quotes here and on the line before"
        };
        Problem::error(self.source, Span::new(at, at + 1), format!("this is not YAML or JSON: {cause}; {remedy}"))
    }

    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), String> {
        let place = Place { value: span, ..Place::default() };
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.spend(VALUE_BYTES + text.len())?;
                let typed = match tag.as_deref().and_then(|tag| tag.core_suffix()) {
                    Some(suffix) => suffix != "str",
                    None => style == ScalarStyle::Plain,
                };
                let is_key = self.open.last().is_some_and(|open| open.tree.value.is_object() && open.key.is_none());
                let value = if typed && !is_key { scalar::resolve(&text) } else { text.into_owned().into() };
                self.close(Tree { value, place }, anchor, typed)
            }
            Event::SequenceStart(_, anchor, _) => self.begin(Tree { value: Value::Array(Vec::new()), place }, anchor),
            Event::MappingStart(_, anchor, _) => self.begin(Tree { value: Map::new().into(), place }, anchor),
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { mut tree, anchor, .. }) = self.open.pop() else { return Ok(()) };
                if self.open.len() <= 2 {
                    self.bytes = self.bytes.saturating_sub(slim_node(&mut tree));
                }
                tree.place.children.shrink_to_fit();
                self.close(tree, anchor, false)
            }
            Event::Alias(anchor) => {
                let tree = self
                    .anchors
                    .get(&anchor)
                    .ok_or("this alias is inside its own anchor; write the value out")?
                    .clone();
                self.spend_on_copy(&tree)?;
                self.close(tree, 0, false)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, tree: Tree, anchor: usize) -> Result<(), String> {
        self.spend(if tree.value.is_object() { MAPPING_BYTES } else { VALUE_BYTES })?;
        self.check_depth(1)?;
        self.open.push(Open { tree, anchor, key: None });
        Ok(())
    }

    /// Hands a finished value to the collection that holds it.
    fn close(&mut self, mut tree: Tree, anchor: usize, unquoted: bool) -> Result<(), String> {
        if anchor != 0 {
            self.spend_on_copy(&tree)?;
            self.anchors.insert(anchor, tree.clone());
        }
        let Some(Open { tree: Tree { value: parent, place }, key, .. }) = self.open.last_mut() else {
            self.anchors.clear();
            self.documents.push((tree, std::mem::take(&mut self.repeated)));
            return Ok(());
        };
        match (parent, key.take()) {
            (Value::Array(items), _) => {
                place.children.push((format!("[{}]", items.len()).into(), tree.place));
                items.push(tree.value);
            }
            (Value::Object(fields), Some((_, _, true))) => merge(fields, place, tree)?,
            (Value::Object(fields), Some((name, span, false))) => {
                tree.place.key = Some(span);
                if fields.contains_key(&name) && is_written_here(place, &name) {
                    self.repeated.push(span);
                }
                place.children.push((name.as_str().into(), tree.place));
                fields.insert(name, tree.value);
            }
            _ => {
                let name = match tree.value {
                    Value::String(name) => name,
                    Value::Array(_) | Value::Object(_) => {
                        return Err("a key must be text; if this is a {{ template }}, render it first".to_owned());
                    }
                    other => other.to_string(),
                };
                let is_merge = unquoted && name == "<<";
                *key = Some((name, tree.place.value, is_merge));
            }
        }
        Ok(())
    }

    fn check_depth(&self, more: usize) -> Result<(), String> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep; flatten them"));
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > MAX_VALUE_BYTES {
            return Err(format!("the file's values take over {} MiB of memory; split it", MAX_VALUE_BYTES >> 20));
        }
        Ok(())
    }

    fn spend_on_copy(&mut self, tree: &Tree) -> Result<(), String> {
        let (bytes, depth) = measure(&tree.value);
        self.alias_bytes += bytes;
        if self.alias_bytes > MAX_ALIAS_BYTES {
            return Err(format!("aliases expand to over {} MiB; use fewer of them", MAX_ALIAS_BYTES >> 20));
        }
        self.check_depth(depth).and_then(|()| self.spend(bytes))
    }
}

/// As in kubectl, a merge replaces the keys written before it, and of several mappings the first wins.
fn merge(fields: &mut Map<String, Value>, place: &mut Place, from: Tree) -> Result<(), String> {
    match from.value {
        Value::Object(merged) => {
            fields.extend(merged);
            place
                .children
                .extend(from.place.children.into_iter().map(|(name, child)| (name, Place { merged: true, ..child })));
            Ok(())
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            let mut trees = items.into_iter().zip(from.place.children).rev();
            trees.try_for_each(|(value, (_, item))| merge(fields, place, Tree { value, place: item }))
        }
        _ => Err("<< takes a mapping or a list of mappings; check its alias".to_owned()),
    }
}

fn is_written_here(mapping: &Place, name: &str) -> bool {
    mapping.children.iter().rfind(|(key, _)| &**key == name).is_some_and(|(_, child)| !child.merged)
}

/// Drops the bulk of a node, which nothing reads, so that a list of thousands fits. Returns the bytes freed.
fn slim_node(tree: &mut Tree) -> usize {
    if tree.value["kind"] != "Node" || tree.value["apiVersion"] != "v1" {
        return 0;
    }
    let mut freed = 0;
    for (part, bulk) in [("metadata", "managedFields"), ("status", "images")] {
        let removed = tree.value.get_mut(part).and_then(Value::as_object_mut).and_then(|fields| fields.remove(bulk));
        freed += removed.map_or(0, |removed| measure(&removed).0);
        for (_, place) in tree.place.children.iter_mut().filter(|(key, _)| &**key == part) {
            place.children.retain(|(key, _)| &**key != bulk);
        }
    }
    freed
}

/// A value's size in memory, and its depth.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (more, below): (usize, usize)| (bytes + more, depth.max(below + 1));
    match value {
        Value::Array(items) => items.iter().map(measure).fold((VALUE_BYTES, 1), add),
        Value::Object(fields) => {
            let keys: usize = fields.keys().map(|key| VALUE_BYTES + key.len()).sum();
            fields.values().map(measure).fold((MAPPING_BYTES + keys, 1), add)
        }
        scalar => (VALUE_BYTES + scalar.as_str().map_or(0, str::len), 0),
    }
}
