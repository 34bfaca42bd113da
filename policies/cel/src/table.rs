//! The items of a read. Each is fetched when a rule first looks at it, and indexes find those with a value.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use cel::ExecutionError;
use cel::common::traits::Indexer;
use cel::common::types::{CelString, MAP_TYPE, Type};
use cel::common::value::{CowVal, Val};
use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

use crate::lookup::{Field, Lookup};
use crate::values::{self, Boxed, Shared};

pub struct Table {
    read: Arc<Read>,
    items: Arc<[Shared]>,
    /// All the items, as one list.
    pub whole: Shared,
    indexes: Mutex<HashMap<Field, Arc<Index>>>,
}

/// Positions of items.
#[derive(Default)]
struct Index {
    by_value: BTreeMap<String, Vec<usize>>,
    /// Their field is missing or of another type. The rule has to see them, since it may fail on them.
    odd: Vec<usize>,
}

/// The value of a variable such as `@0`: see [`Lookup`].
#[derive(Clone)]
pub struct Search {
    table: Arc<Table>,
    index: Arc<Index>,
    wanted: Vec<String>,
}

impl Table {
    pub fn new(read: Read) -> Self {
        let read = Arc::new(read);
        let item = |position| {
            let read = read.clone();
            Shared::new(move || {
                let item = read.item(position).and_then(|item| item.field::<Value>(&[]).ok()?);
                values::from_json(item.unwrap_or_default(), &[])
            })
        };
        let items: Arc<[Shared]> = (0..read.len()).map(item).collect();
        let all = items.clone();
        let whole = Shared::new(move || values::list(all.iter().map(Shared::boxed)));
        Self { read, items, whole, indexes: Mutex::default() }
    }

    pub fn search(self: &Arc<Self>, lookup: &Lookup) -> Result<Search, Wait> {
        let mut indexes = self.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        if !indexes.contains_key(&lookup.field) {
            indexes.insert(lookup.field.clone(), Arc::new(self.index(&lookup.field)?));
        }
        Ok(Search { table: self.clone(), index: indexes[&lookup.field].clone(), wanted: lookup.wanted.clone() })
    }

    fn index(&self, field: &Field) -> Result<Index, Wait> {
        let (mut index, path) = (Index::default(), Vec::from_iter(field.path.iter().map(String::as_str)));
        for (position, cell) in self.read.column::<Value>(&path)?.into_iter().enumerate() {
            let mut add = |value: String| index.by_value.entry(value).or_default().push(position);
            match (cell, field.is_list) {
                (Some(Value::String(value)), false) => add(value),
                (Some(Value::Array(values)), true) => {
                    values.iter().filter_map(Value::as_str).map(Into::into).for_each(add)
                }
                _ => index.odd.push(position),
            }
        }
        Ok(index)
    }
}

/// The text at a path, if there is one.
fn text_at(value: &dyn Val, path: &[String]) -> Option<String> {
    match path {
        [] => Some(value.downcast_ref::<CelString>()?.inner().into()),
        [key, rest @ ..] => text_at(value.as_indexer()?.get(&CelString::from(key.as_str())).ok()?.as_ref(), rest),
    }
}

impl Search {
    fn items(&self, root: &dyn Val) -> Boxed {
        let Some(wanted) = text_at(root, &self.wanted) else { return self.table.whole.boxed() };
        let mut positions = [self.index.by_value.get(&wanted).map_or(&[][..], Vec::as_slice), &self.index.odd].concat();
        positions.sort_unstable();
        positions.dedup();
        values::list(positions.into_iter().map(|position| self.table.items[position].boxed()))
    }
}

impl Indexer for Search {
    fn get<'b, 'v>(&'b self, root: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(CowVal::Owned(self.items(root)))
    }

    fn steal<'v>(self: Box<Self>, root: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(self.items(root))
    }
}

impl Val for Search {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.read.fmt(f)
    }
}
