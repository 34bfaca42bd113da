//! A read's `fieldSelector`. The API server applies it, and a simulation does the same to the objects that it is given.

use std::fmt;

use serde_json::Value;

/// Each test has a field, whether it must be equal, and a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldSelector(Vec<(String, bool, String)>);

impl FieldSelector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let test = |test: &str| {
            let (field, value) = test.split_once('=')?;
            let (field, is_equal, value) = match field.strip_suffix('!') {
                Some(field) => (field.trim(), false, value),
                None => (field.trim(), true, value.strip_prefix('=').unwrap_or(value)),
            };
            let is_field =
                !field.is_empty() && field.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
            (is_field && !value.contains(['=', '\\'])).then(|| (field.into(), is_equal, value.trim().into()))
        };
        let tests = text.split(',').filter(|test| !test.trim().is_empty());
        let unfit = |text| format!("{text:?} is not a test such as status.phase=Running or spec.nodeName!=a");
        tests.map(|text| test(text).ok_or_else(|| unfit(text))).collect::<Result<_, _>>().map(Self)
    }

    /// A field that is not set is empty, or else false or 0.
    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|(field, is_equal, wanted)| {
            let is_same = match field.split('.').fold(object, |value, key| &value[key]) {
                Value::String(text) => text == wanted,
                Value::Null => matches!(&**wanted, "" | "false" | "0"),
                other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
            };
            is_same == *is_equal
        })
    }
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let test =
            |(field, is_equal, value): &(_, bool, _)| format!("{field}{}={value}", if *is_equal { "" } else { "!" });
        f.write_str(&Vec::from_iter(self.0.iter().map(test)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_reads_and_matches_as_the_api_server_does() {
        let pod = json!({"spec": {"hostNetwork": true}, "status": {"phase": "Running"}});
        let matches = |text| FieldSelector::parse(text).unwrap().matches(&pod);
        assert_eq!(["", "status.phase==Running, spec.nodeName=", "spec.hostNetwork=true"].map(matches), [true; 3]);
        assert_eq!(["status.phase!=Running", "spec.nodeName!=", "status.phase=Running,a=b"].map(matches), [false; 3]);
        assert_eq!(FieldSelector::parse(" a.b != c , d==e").unwrap().to_string(), "a.b!=c,d=e");
        for text in ["status.phase", "status.phase in (a)", "=a", "a=b=c"] {
            assert!(FieldSelector::parse(text).is_err(), "{text}");
        }
    }
}
