//! Amounts of CPU, memory and other resources: what a pod requests, and what a node can give.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Text;

/// CPU is in thousandths of a core, and everything else in whole units, such as bytes. Both are rounded up, as the
/// scheduler does. It is read and written as a Kubernetes `ResourceList`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub cpu: u64,
    pub memory: u64,
    pub storage: u64,
    pub pods: u64,
    /// Huge pages and extended resources such as `nvidia.com/gpu`. None is zero.
    others: BTreeMap<Text, u64>,
}

impl Resources {
    /// By their names in Kubernetes, without those that are zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        let usual =
            [("cpu", self.cpu), ("memory", self.memory), ("ephemeral-storage", self.storage), ("pods", self.pods)];
        let others = self.others.iter().map(|(name, amount)| (&**name, *amount));
        usual.into_iter().chain(others).filter(|(_, amount)| *amount > 0)
    }

    pub fn get(&self, name: &str) -> u64 {
        self.iter().find(|(known, _)| *known == name).map_or(0, |(_, amount)| amount)
    }

    pub fn set(&mut self, name: &str, amount: u64) {
        match name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "ephemeral-storage" => self.storage = amount,
            "pods" => self.pods = amount,
            _ if amount == 0 => drop(self.others.remove(name)),
            _ => drop(self.others.insert(name.into(), amount)),
        }
    }

    pub fn add(&mut self, more: &Self) {
        self.combine(more, u64::saturating_add);
    }

    /// Stops at zero.
    pub fn subtract(&mut self, less: &Self) {
        self.combine(less, u64::saturating_sub);
    }

    pub fn raise_to(&mut self, least: &Self) {
        self.combine(least, u64::max);
    }

    /// The first resource of which this is more than `free`.
    pub fn exceeds(&self, free: &Self) -> Option<&str> {
        self.iter().find(|(name, amount)| *amount > free.get(name)).map(|(name, _)| name)
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        other.iter().for_each(|(name, amount)| self.set(name, with(self.get(name), amount)));
    }
}

/// A Kubernetes quantity, such as `250m`, `1.5Gi` or `12e6`, times ten to the power of `decimals` and rounded up.
/// A negative one counts as zero, and a huge one as the largest number.
pub fn quantity(text: &str, decimals: i32) -> Option<u64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let place = |suffixes: &[&str]| suffixes.iter().position(|each| *each == suffix).map(|at| at as i32);
    let (twos, tens) = match (place(&BINARY), place(&DECIMAL)) {
        (Some(at), _) => (10 * (at + 1), 0),
        (_, Some(at)) => (0, 3 * (at - 3)),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let tens = tens + decimals - fraction.len() as i32;
    let (scaled, power) = (digits.saturating_mul(1 << twos), 10_u128.saturating_pow(tens.unsigned_abs()));
    let amount = if tens < 0 { scaled.div_ceil(power) } else { scaled.saturating_mul(power) };
    Some(if text.starts_with('-') { 0 } else { amount.try_into().unwrap_or(u64::MAX) })
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let unit = |name| if name == "cpu" { "m" } else { "" };
        to.collect_map(self.iter().map(|(name, amount)| (name, format!("{amount}{}", unit(name)))))
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ResourceList)
    }
}

struct ResourceList;

impl<'de> Visitor<'de> for ResourceList {
    type Value = Resources;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("amounts by resource, such as {cpu: 500m, memory: 1Gi}")
    }

    fn visit_unit<E>(self) -> Result<Resources, E> {
        Ok(Resources::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Resources, A::Error> {
        let mut resources = Resources::default();
        while let Some((name, written)) = map.next_entry::<String, serde_json::Value>()? {
            let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
            let unfit =
                || serde::de::Error::custom(format!("{name} is {written}; give a quantity such as 500m or 1Gi"));
            resources.set(&name, quantity(&text, if name == "cpu" { 3 } else { 0 }).ok_or_else(unfit)?);
        }
        Ok(resources)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_spelling_and_rounded_up() {
        let cases = [
            ("250m", 3, 250),
            ("1.5", 3, 1_500),
            (".5", 3, 500),
            ("100n", 3, 1),
            ("1.5Gi", 0, 3 << 29),
            ("129M", 0, 129_000_000),
            ("12e6", 0, 12_000_000),
            ("1E", 0, 1_000_000_000_000_000_000),
            ("1E-2", 3, 10),
            ("1288490188800m", 0, 1_288_490_189),
            ("+3k", 0, 3_000),
            ("-1", 0, 0),
            ("9e999", 0, u64::MAX),
        ];
        for (text, decimals, amount) in cases {
            assert_eq!(quantity(text, decimals), Some(amount), "{text}");
        }
        for text in ["", "Gi", "1GB", "1.2.3", "1 Gi", "1e", "é"] {
            assert_eq!(quantity(text, 0), None, "{text}");
        }
    }

    #[test]
    fn a_list_survives_being_written_and_names_what_is_short() {
        let read = |json: &str| serde_json::from_str::<Resources>(json).unwrap();
        let wanted = read(r#"{"cpu": 0.5, "memory": "1Ki", "nvidia.com/gpu": "1", "hugepages-2Mi": "0"}"#);
        assert_eq!(read(&serde_json::to_string(&wanted).unwrap()), wanted);
        assert_eq!(wanted.exceeds(&read(r#"{"cpu": "1", "memory": "1Mi"}"#)), Some("nvidia.com/gpu"));
        assert_eq!(wanted.exceeds(&wanted), None);
    }
}
