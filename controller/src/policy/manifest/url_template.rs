//! A read's `url`, which may name the Plan, its version and the node.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::facts::Request;
use crate::rollout::Placeholders;

const PLACEHOLDERS: [&str; 3] = ["$(PLAN)", "$(VERSION)", "$(NODE)"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UrlTemplate {
    text: String,
    placeholders: Placeholders,
}

impl UrlTemplate {
    /// `text` is an address. It is left out of the errors, since its query may hold a key.
    pub(super) fn parse(text: String) -> Result<Self, String> {
        if has_unknown_placeholder(&text) {
            return Err(format!("has an unknown placeholder; use one of {}", PLACEHOLDERS.join(", ")));
        }
        // The token goes to that server, so a node's name must not choose it.
        if text.split(['/', '?']).nth(2).is_some_and(|server| server.contains("$(")) {
            return Err("has a placeholder in its server's name; put it in the path or the query".into());
        }
        let [plan, version, node] = PLACEHOLDERS.map(|placeholder| text.contains(placeholder));
        Ok(Self { text, placeholders: Placeholders { plan, version, node } })
    }

    /// A path with the same placeholders as the text and nothing else. An unknown one stays unknown.
    pub fn only_placeholders(text: &str) -> String {
        let known = PLACEHOLDERS.into_iter().filter(|placeholder| text.contains(placeholder));
        known.chain(has_unknown_placeholder(text).then_some("$(UNKNOWN)")).flat_map(|it| ["/", it]).collect()
    }

    pub fn placeholders(&self) -> Placeholders {
        self.placeholders
    }

    /// Whether an address is this one with some values for its placeholders.
    pub fn could_give(&self, address: &str) -> bool {
        let gaps = PLACEHOLDERS.iter().fold(self.text.clone(), |text, placeholder| text.replace(placeholder, "\0"));
        let Some((first, rest)) = gaps.split_once('\0') else { return address == self.text };
        let (middle, last) = rest.rsplit_once('\0').unwrap_or(("", rest));
        let inner = address.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        inner
            .and_then(|inner| middle.split('\0').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    }

    /// Each value stays within its segment or parameter. None for dots alone, which mean another folder however they
    /// are written.
    pub fn fill(&self, request: &Request) -> Option<String> {
        let values = PLACEHOLDERS.into_iter().zip([&request.plan, &request.version, &request.node]);
        let mut given = values.filter_map(|(placeholder, value)| Some((placeholder, value.as_deref()?)));
        given.try_fold(self.text.clone(), |url, (placeholder, value)| {
            let encoded = utf8_percent_encode(value, ESCAPED).to_string();
            (!matches!(value, "" | "." | "..")).then(|| url.replace(placeholder, &encoded))
        })
    }
}

fn has_unknown_placeholder(text: &str) -> bool {
    let rest = PLACEHOLDERS.iter().fold(text.to_owned(), |rest, placeholder| rest.replace(placeholder, ""));
    let lower = rest.to_ascii_lowercase();
    let is_misspelt = |word| [format!("{{{word}}}"), format!("${word}")].iter().any(|it| lower.contains(it));
    rest.contains("$(") || ["plan", "version", "node"].into_iter().any(is_misspelt)
}

impl fmt::Display for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::ReadKey;

    #[test]
    fn a_value_stays_within_its_segment_or_parameter() {
        let url = UrlTemplate::parse("https://t/$(PLAN)/$(VERSION)?n=$(NODE)&$top=1".into()).unwrap();
        let fill = |version: &str| {
            let read = ReadKey { policy: "p".into(), name: "r".into() };
            url.fill(&Request {
                read,
                plan: Some("os".into()),
                version: Some(version.into()),
                node: Some("a.b".into()),
            })
        };
        assert_eq!(fill("1+2/é?&#$(NODE)").unwrap(), "https://t/os/1%2B2%2F%C3%A9%3F%26%23%24%28NODE%29?n=a.b&$top=1");
        assert_eq!(fill(".."), None);
        assert!(url.could_give(&fill("v2").unwrap()) && !url.could_give("https://t/os?n=a&$top=1"));
    }

    #[test]
    fn a_placeholder_that_would_be_sent_as_it_is_or_choose_the_server_is_refused() {
        for path in ["$(node)", "$(HASH)", "{plan}", "${NODE}", "{{version}}", "$NODE"] {
            assert!(
                UrlTemplate::parse(format!("http://t/{path}")).unwrap_err().contains("$(PLAN), $(VERSION)"),
                "{path}"
            );
        }
        assert!(UrlTemplate::parse("http://$(NODE):80/".into()).unwrap_err().contains("server's name"));
    }
}
