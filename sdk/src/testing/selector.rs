//! Label selectors, which outside tests the controller matches.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(super) struct Selector(Vec<Term>);

#[derive(Debug)]
struct Term {
    key: String,
    /// None asks only for the key.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_brackets = false;
        let terms = text.split(|c| {
            in_brackets = (in_brackets || c == '(') && c != ')';
            c == ',' && !in_brackets
        });
        let terms = terms.map(str::trim).filter(|_| !text.trim().is_empty());
        let parse = |term| Term::parse(term).ok_or_else(|| format!("cannot read the term \"{term}\""));
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| {
            let listed = |value: &String| term.values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(&term.key).is_some_and(listed) != term.negated
        })
    }
}

impl Term {
    fn parse(term: &str) -> Option<Self> {
        let operators = [(" notin", true), (" in", false), ("!=", true), ("==", false), ("=", false)];
        let split = operators.into_iter().find_map(|(operator, negated)| Some((term.split_once(operator)?, negated)));
        let (key, values, negated) = match split {
            Some(((key, values), negated)) => {
                let values = values.trim();
                let values = values.strip_prefix('(').and_then(|list| list.strip_suffix(')')).unwrap_or(values);
                (key, Some(values.split(',').map(|value| value.trim().to_owned()).collect::<Vec<_>>()), negated)
            }
            None => (term.trim_start_matches('!'), None, term.starts_with('!')),
        };
        let key = key.trim().to_owned();
        let is_plain = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        (!key.is_empty() && values.iter().flatten().chain([&key]).all(is_plain)).then_some(Self {
            key,
            values,
            negated,
        })
    }
}
