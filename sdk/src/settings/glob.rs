//! Patterns for names.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use crate::config::text::text_setting;

/// A name, or a pattern in which `*` stands for any text and `?` for one character.
///
/// ```
/// # use usher_sdk::Glob;
/// assert!(Glob::new("k3s-*").matches("k3s-server"));
/// assert!(!Glob::new("db-?").matches("db-10"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob(String);

impl Glob {
    const EXPECTED: &str = "a name, or a pattern such as k3s-*";

    /// Any text is a pattern.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self(pattern.into())
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it has no wildcard, and so matches only itself.
    pub fn is_literal(&self) -> bool {
        !self.0.contains(['*', '?'])
    }

    /// Whether it matches the whole of a name.
    pub fn matches(&self, name: &str) -> bool {
        let (mut pattern, mut name) = (self.0.chars(), name.chars());
        // Where to go on from if the last `*` has to take one more character.
        let mut star = None;
        loop {
            let before = name.clone();
            match (pattern.next(), name.next()) {
                (None, None) => return true,
                (Some('*'), _) => {
                    name = before;
                    star = Some((pattern.clone(), name.clone()));
                }
                (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
                _ => {
                    let Some((after_star, rest)) = &mut star else { return false };
                    if rest.next().is_none() {
                        return false;
                    }
                    (pattern, name) = (after_star.clone(), rest.clone());
                }
            }
        }
    }
}

impl FromStr for Glob {
    type Err = Infallible;

    fn from_str(pattern: &str) -> Result<Self, Infallible> {
        Ok(Self::new(pattern))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_setting!(Glob, "string", "glob");
