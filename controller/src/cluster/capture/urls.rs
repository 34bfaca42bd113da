//! Cuts each URL down to its scheme and its server. Any other part may be a secret, as a webhook's path is.

use serde_json::Value;

use super::withhold::Withholder;
use crate::fetch::channel::REDIRECTED_TO;
use crate::policy::{Reference, UrlTemplate};

/// These fields are an address from end to end, even one that has a space or lacks its scheme.
const ADDRESSES: [&str; 3] = ["channel", "url", "prometheus"];

impl Withholder {
    /// In every text and key, whatever its field.
    pub(super) fn urls(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => self.urls_in_field(key, text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.urls(key, item)),
            Value::Object(fields) => {
                if fields.keys().any(|key| key.contains("://")) {
                    let all = std::mem::take(fields).into_iter();
                    *fields = all.map(|(key, field)| (self.without_paths(&key), field)).collect();
                }
                fields.iter_mut().for_each(|(key, field)| self.urls(key, field));
            }
            _ => {}
        }
    }

    pub(super) fn urls_in_field(&mut self, key: &str, text: &mut String) {
        // JSON may escape the slashes.
        if let Ok(mut value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
            let before = value.clone();
            self.urls("", &mut value);
            if value != before {
                *text = value.to_string();
            }
        } else if ADDRESSES.contains(&key) && text.contains(['/', '?', '#']) {
            let is_scheme = |word: &str| word.trim_start().chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
            let start = text.find("://").filter(|at| is_scheme(&text[..*at])).map_or(0, |at| at + "://".len());
            *text = format!("{}{}", &text[..start], self.after_scheme(text[start..].trim_end()));
        } else {
            *text = self.without_paths(text);
        }
    }

    /// For the URLs within a sentence or a file.
    pub(super) fn without_paths(&mut self, text: &str) -> String {
        let (mut clean, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("://") {
            // A path may have an apostrophe, so that ends only a URL which began with one, as in a rule of `cel`.
            let is_quoted = before.trim_end_matches(char::is_alphanumeric).ends_with('\'');
            let within = after.split(|c| is_quoted && c == '\'').next().unwrap_or_default();
            let url;
            (url, rest) = after.split_at(length_of_url(within));
            let module = before.ends_with("oci").then(|| self.module(url)).flatten();
            clean.extend([before, "://", &module.unwrap_or_else(|| self.after_scheme(url))]);
        }
        clean += rest;
        // A channel's error quotes the end of a path with no scheme before it.
        let Some((before, after)) = clean.split_once(&format!("{REDIRECTED_TO}\"")) else { return clean };
        let end = after.rfind("\", ").unwrap_or(after.len());
        format!("{before}{REDIRECTED_TO}\"{}{}", self.stand_in(&after[..end]), &after[end..])
    }

    fn after_scheme(&mut self, url: &str) -> String {
        let authority = url.split(['/', '?', '#', '\\']).next().unwrap_or_default();
        let without_login = &url[authority.rfind('@').map_or(0, |at| at + 1)..];
        match without_login.split_at(length_of_server(without_login)) {
            (_, "" | "/") => without_login.to_owned(),
            (server, rest) => format!("{server}/{}{}", self.stand_in(url), UrlTemplate::only_placeholders(rest)),
        }
    }

    /// It stays a reference, and keeps the digest by which its module is verified.
    fn module(&mut self, url: &str) -> Option<String> {
        let real: Reference = format!("{}{url}", Reference::SCHEME).parse().ok()?;
        // With one part alone, Docker Hub's repository would be read back as another.
        let repository = format!("withheld/{}", self.stand_in(&real.repository));
        let clean = Reference { repository, tag: real.tag.as_ref().map(|tag| self.stand_in(tag)), ..real };
        clean.to_string().strip_prefix(Reference::SCHEME).map(str::to_owned)
    }
}

/// The punctuation that follows a URL in a sentence is no part of it.
fn length_of_url(text: &str) -> usize {
    let mut url = text.split(|c: char| c.is_whitespace() || "\"`<>".contains(c)).next().unwrap_or_default();
    let mut unopened = url.matches(')').count().saturating_sub(url.matches('(').count());
    loop {
        url = url.trim_end_matches(['.', ',', ';', ':', '\'', '\\']);
        match url.strip_suffix(')').filter(|_| unopened > 0) {
            Some(shorter) => (url, unopened) = (shorter, unopened - 1),
            None => return url.len(),
        }
    }
}

/// The host and the port. What follows a colon and is no number may be a password that has a slash in it.
fn length_of_server(url: &str) -> usize {
    let is_of_a_name = |c: char| c.is_alphanumeric() || "-._$()".contains(c);
    let ipv6 = url.find(']').filter(|_| url.starts_with('[')).map(|at| at + 1);
    let host = ipv6.unwrap_or_else(|| url.find(|c| !is_of_a_name(c)).unwrap_or(url.len()));
    let port = url[host..].strip_prefix(':').and_then(|rest| rest.split(['/', '?', '#']).next());
    host + port.filter(|port| port.parse::<u16>().is_ok()).map_or(0, |port| port.len() + 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_keeps_only_its_server_and_equal_ones_stay_equal() {
        let mut withholder = Withholder::default();
        for (text, clean) in [
            ("https://hooks:8443/T0/key?a=b#c", "https://hooks:8443/withheld-1"),
            ("(see https://hooks:8443/T0/key?a=b#c), then", "(see https://hooks:8443/withheld-1), then"),
            ("https://hooks:8443/T0/other", "https://hooks:8443/withheld-2"),
            ("postgres://u:p@ss@db and \"http://[::1]:80/\".", "postgres://db and \"http://[::1]:80/\"."),
            ("redis://a:b@one,redis://c:d@two", "redis://one/withheld-3"),
            ("https://me:pa/ss@host", "https://me/withheld-4"),
            ("http://tickets/key/$(PLAN)?node=$(NODE)", "http://tickets/withheld-5/$(PLAN)/$(NODE)"),
            ("http://tickets/key/{plan}", "http://tickets/withheld-6/$(UNKNOWN)"),
            ("oci://docker.io/key:v1", "oci://docker.io/withheld/withheld-7:withheld-8"),
            ("x in ['http://a/','http://b/']", "x in ['http://a/','http://b/']"),
            ("h redirected to \"key=\", which is not", "h redirected to \"withheld-9\", which is not"),
        ] {
            assert_eq!(withholder.without_paths(text), clean);
        }
    }

    #[test]
    fn no_field_keeps_a_path() {
        let url = "https://hooks/hunter2";
        let mut object = json!({
            "labels": {"runbook": url}, "nodeSelector": {"a": url}, "pullSecret": {"name": url}, url: true,
            "channel": "hooks/hunter2", "url": "https://hooks/a hunter2",
            "copy": r#"{"to": "https:\/\/hooks\/hunter2"}"#,
        });
        Withholder::default().clean(&mut object);
        assert!(!object.to_string().contains("hunter2"), "{object}");
    }
}
