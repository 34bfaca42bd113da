//! Versions of Kubernetes and its distributions.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::ParseError;
use crate::config::text::{digits, text_setting};

/// A version such as `v1.33.4`, `v1.34.0-rc.1`, `v1.33.4+k3s1` or `v1.33.4-rke2r1`.
///
/// Versions compare by their numbers, then alpha before beta before rc before the release, then by the revision of
/// k3s or RKE2. Any other suffix, such as a cloud provider's, is shown but not compared.
///
/// ```
/// # use usher_sdk::Version;
/// let version = |text: &str| text.parse::<Version>().unwrap();
/// assert_eq!(version("v1.33.4+k3s1"), version("1.33.4-k3s1"));
/// assert!(version("v1.33.4+rke2r2") < version("v1.33.4+rke2r10"));
/// assert!(version("v1.34.0-rc1+k3s1") < version("v1.34.0+k3s1"));
/// assert_eq!(version("v1.33.4-eks-49c6de4").minor(), 33);
/// ```
#[derive(Clone, Debug)]
pub struct Version {
    numbers: [u32; 3],
    /// The position in `STAGES` and the number after it.
    stage: (usize, u32),
    revision: Option<u32>,
    text: String,
}

const STAGES: [&str; 3] = ["alpha", "beta", "rc"];
const RELEASED: (usize, u32) = (STAGES.len(), 0);

impl Version {
    const EXPECTED: &str = "a version such as v1.33.4 or v1.33.4+k3s1";

    /// The first number.
    pub fn major(&self) -> u32 {
        self.numbers[0]
    }

    /// The second number.
    pub fn minor(&self) -> u32 {
        self.numbers[1]
    }

    /// The third number; 0 if it is left out.
    pub fn patch(&self) -> u32 {
        self.numbers[2]
    }

    /// The `2` of `+k3s2` or `+rke2r2`.
    pub fn revision(&self) -> Option<u32> {
        self.revision
    }

    /// Whether it is an alpha, a beta or a release candidate.
    pub fn is_prerelease(&self) -> bool {
        self.stage != RELEASED
    }
}

fn parse(text: &str) -> Option<Version> {
    let mut parts = text.strip_prefix('v').unwrap_or(text).split(['+', '-']);
    let mut numbers = parts.next()?.splitn(3, '.').map(digits);
    let numbers = [numbers.next()??, numbers.next()??, numbers.next().unwrap_or(Some(0))?];
    let (mut stage, mut revision) = (RELEASED, None);
    for part in parts {
        let after = |name| match part.strip_prefix(name)?.trim_start_matches('.') {
            "" => Some(0),
            number => digits(number.split('.').next()?),
        };
        stage = STAGES.iter().enumerate().find_map(|(index, name)| Some((index, after(*name)?))).unwrap_or(stage);
        revision = after("k3s").or_else(|| after("rke2r")).or(revision);
    }
    Some(Version { numbers, stage, revision, text: text.into() })
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text).ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

/// As it was written.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

text_setting!(Version, "string", "version");

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.numbers, self.stage, self.revision).cmp(&(other.numbers, other.stage, other.revision))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}
