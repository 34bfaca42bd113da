//! Where in a registry a module is: `oci://registry/repository`, with a tag, a digest or both.

use std::fmt;
use std::str::FromStr;

const MAX_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The host, and the port if there is one.
    pub registry: String,
    pub repository: String,
    /// It is only a remark if there is a digest too.
    pub tag: Option<String>,
    /// That of the artifact's manifest, with `sha256:`.
    pub digest: Option<String>,
}

impl Reference {
    pub const SCHEME: &str = "oci://";

    /// What the registry is asked for.
    pub fn digest_or_tag(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or_default()
    }
}

impl FromStr for Reference {
    type Err = String;

    /// No error quotes the text, which may have a password in it.
    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write oci://registry/repository@sha256:… or oci://registry/repository:tag";
        let rest = text.trim().strip_prefix(Self::SCHEME).ok_or(format!("it does not begin with oci://; {FORM}"))?;
        if rest.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} characters; {FORM}"));
        }
        let (registry, rest) = rest.split_once('/').ok_or(format!("it names no repository; {FORM}"))?;
        if registry.contains('@') {
            return Err("it has a user in it; leave that out, and log in or name a pullSecret".into());
        }
        if !is_host(registry) {
            return Err(format!("it does not begin with a registry's host, such as ghcr.io; {FORM}"));
        }
        let (rest, digest) = split(rest, '@');
        let (repository, tag) = split(rest, ':');
        let is_part = |part: &str| {
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
            part.starts_with(is_plain)
                && part.ends_with(is_plain)
                && part.chars().all(|c| is_plain(c) || "._-".contains(c))
        };
        if !repository.split('/').all(is_part) {
            return Err("its repository is malformed; write lower-case letters, digits, '.', '_', '-' and '/'".into());
        }
        if tag.is_some_and(|tag| !crate::plan::is_tag(tag)) {
            return Err("its tag is malformed; write letters, digits, '.', '_' and '-'".into());
        }
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return Err("its digest is malformed; write sha256: and 64 lower-case hex digits".into());
        }
        if tag.is_none() && digest.is_none() {
            return Err(format!("it has neither a digest nor a tag; {FORM}"));
        }
        let registry = registry.to_ascii_lowercase();
        let library = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
        let (tag, digest) = (tag.map(str::to_owned), digest.map(str::to_owned));
        Ok(Self { registry, repository: format!("{library}{repository}"), tag, digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/{}", Self::SCHEME, self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

fn split(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// A bare word is no host: other tools would take it for a repository of Docker Hub.
fn is_host(text: &str) -> bool {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
    is_plain
        && (text == "localhost" || text.contains(['.', ':']))
        && reqwest::Url::parse(&format!("https://{text}")).is_ok()
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}
