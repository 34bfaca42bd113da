//! A deserializer that knows which key it is reading, and which keys there should be.

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Error as _, Visitor};
use serde_json::Value;

use super::ConfigError;

type Result<T> = std::result::Result<T, ConfigError>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum UnknownKeys {
    Refuse,
    Ignore,
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    value: &'a Value,
    unknown: UnknownKeys,
}

impl<'a> Reader<'a> {
    pub(super) fn new(value: &'a Value, unknown: UnknownKeys) -> Self {
        Self { value, unknown }
    }

    fn expected(self, what: &str) -> ConfigError {
        match self.value {
            Value::Null => ConfigError::expected(what, "empty"),
            Value::Array(_) => ConfigError::expected(what, "a list"),
            Value::Object(_) => ConfigError::expected(what, "a map"),
            scalar => ConfigError::expected(what, &super::to_json(scalar)),
        }
    }

    fn integer(self, least: i64, most: i64) -> Result<i64> {
        match self.value.as_i64() {
            Some(number) if number < least => Err(self.expected(&format!("{least} or more"))),
            Some(number) if number > most => Err(self.expected(&format!("{most} or less"))),
            Some(number) => Ok(number),
            None => Err(self.expected("a whole number")),
        }
    }

    /// YAML reads a zone named `1` or a label value `true` as something other than text.
    fn text(self) -> Result<String> {
        match self.value {
            Value::String(text) => Ok(text.clone()),
            value if value.is_boolean() || value.is_i64() => Ok(super::to_json(value)),
            _ => Err(self.expected("text in quotes")),
        }
    }

    fn entries(self, fields: Option<&'static [&'static str]>) -> Result<Entries<'a>> {
        let map = self.value.as_object().ok_or_else(|| self.expected("a map of keys and values"))?;
        if let (Some(fields), UnknownKeys::Refuse) = (fields, self.unknown)
            && let Some(stray) = map.keys().find(|key| !fields.contains(&key.as_str()))
        {
            return Err(ConfigError::unknown_field(stray, fields));
        }
        Ok(Entries { rest: map.iter(), key: "", next: self, skip_empty: fields.is_some() })
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $integer:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let most = i64::try_from(<$integer>::MAX).unwrap_or(i64::MAX);
            visitor.$visit(self.integer(<$integer>::MIN as i64, most)? as $integer)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => self.deserialize_f64(visitor),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    integers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(self.value.as_f64().ok_or_else(|| self.expected("a number"))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.value.as_bool().ok_or_else(|| self.expected("true or false"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        self.entries(Some(&[]))?;
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list in square brackets"))?;
        let mut items = Items { items, read: 0, unknown: self.unknown };
        let value = visitor.visit_seq(&mut items)?;
        if items.read < items.items.len() {
            return Err(ConfigError::new("", format!("has too many items; give {}", items.read)));
        }
        Ok(value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self.entries(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(self.entries(Some(fields))?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let variant = match self.value {
            Value::String(name) => Some((name, &Value::Null)),
            Value::Object(map) if map.len() == 1 => map.iter().next(),
            _ => None,
        };
        let (name, value) = variant.ok_or_else(|| self.expected(&format!("one of {}", variants.join(", "))))?;
        visitor.visit_enum(Variant { name, content: Self { value, ..self } })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any!(i128 u128 char bytes byte_buf unit tuple tuple_struct identifier);
}

struct Items<'a> {
    items: &'a [Value],
    read: usize,
    unknown: UnknownKeys,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = ConfigError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let index = self.read;
        let Some(value) = self.items.get(index) else { return Ok(None) };
        self.read += 1;
        let item = seed.deserialize(Reader::new(value, self.unknown));
        item.map(Some).map_err(|error| error.within(&format!("[{index}]")))
    }
}

struct Entries<'a> {
    rest: serde_json::map::Iter<'a>,
    key: &'a str,
    next: Reader<'a>,
    /// A setting with nothing after its colon is one that was left out.
    skip_empty: bool,
}

impl<'a> Entries<'a> {
    fn advance(&mut self) -> Option<&'a str> {
        let (key, value) = self.rest.find(|(_, value)| !(self.skip_empty && value.is_null()))?;
        (self.key, self.next.value) = (key, value);
        Some(key)
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = ConfigError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.advance().map(|key| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self.next).map_err(|error| error.within(self.key))
    }
}

struct Variant<'a> {
    name: &'a str,
    content: Reader<'a>,
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = ConfigError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<ConfigError>::new(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = ConfigError;

    fn unit_variant(self) -> Result<()> {
        if self.content.value.is_null() { Ok(()) } else { Err(self.content.expected("empty").within(self.name)) }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.content).map_err(|error| error.within(self.name))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        de::Deserializer::deserialize_seq(self.content, visitor).map_err(|error| error.within(self.name))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value> {
        de::Deserializer::deserialize_struct(self.content, "", fields, visitor).map_err(|error| error.within(self.name))
    }
}
