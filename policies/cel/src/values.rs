//! JSON as values of CEL, and values that are cheap to copy.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use cel::common::traits::{Adder, Comparer, Container, Divider, Indexer, Iterable, Modder, Multiplier};
use cel::common::traits::{Negator, Sizer, Subtractor, Zeroer};
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, DYN_TYPE, Type};
use cel::common::value::{Builtin, BuiltinRef, Val};
use usher_sdk::serde_json::Value;

use crate::time::TimeValue;

pub type Boxed = Box<dyn Val>;

/// The numbers under the keys in `times` become timestamps.
pub fn from_json(value: Value, times: &[&str]) -> Boxed {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(value)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text)),
        Value::Array(items) => list(items.into_iter().map(|item| from_json(item, times))),
        Value::Object(fields) => map(fields.into_iter().map(|(key, value)| {
            let value = match value.as_i64().filter(|_| times.contains(&&*key)) {
                Some(millis) => Box::new(TimeValue::timestamp(millis, key == "time")),
                None => from_json(value, times),
            };
            (key, value)
        })),
    }
}

pub fn list(items: impl Iterator<Item = Boxed>) -> Boxed {
    Box::new(CelList::from(Vec::from_iter(items)))
}

pub fn map(fields: impl Iterator<Item = (String, Boxed)>) -> Boxed {
    Box::new(CelMap::from(HashMap::from_iter(fields.map(|(key, value)| (CelMapKey::from(key), value)))))
}

/// Stands for a value that is made when it is first looked at. The library copies each item that a macro visits, and a
/// copy of this costs next to nothing.
#[derive(Clone)]
pub struct Shared(Arc<LazyLock<Boxed, Box<dyn FnOnce() -> Boxed + Send>>>);

impl Shared {
    pub fn new(make: impl FnOnce() -> Boxed + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(make))))
    }

    pub fn boxed(&self) -> Boxed {
        Box::new(self.clone())
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self.0).fmt(f)
    }
}

macro_rules! forward {
    ($($method:ident -> $operation:ident),+) => {$(
        fn $method<'b, 'v>(&'b self) -> Option<&'b (dyn $operation + 'v)>
        where
            Self: 'v,
        {
            self.0.$method()
        }
    )+};
}

impl Val for Shared {
    forward!(as_adder -> Adder, as_subtractor -> Subtractor, as_multiplier -> Multiplier, as_divider -> Divider);
    forward!(as_modder -> Modder, as_negator -> Negator, as_indexer -> Indexer, as_iterable -> Iterable);

    fn get_type(&self) -> &Type {
        self.0.get_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        self.0.as_comparer()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.0.as_zeroer()
    }

    fn as_any(&self) -> Option<&dyn Any> {
        self.0.as_any()
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.0.as_builtin()
    }

    fn into_builtin<'v>(self: Box<Self>) -> Option<Builtin<'v>>
    where
        Self: 'v,
    {
        (**self.0).clone_as_boxed().into_builtin()
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        (**self.0).clone_as_boxed().into_indexer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.0.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}
