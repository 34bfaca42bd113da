//! The steps around `upgrade` that system-upgrade-controller does not have, and where a container runs.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::spec::is_default;
use super::{ContainerSpec, Invalid, parse_duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunsOn {
    /// On the node itself, with its root under `/host`.
    Node,
    /// In an ordinary pod, on another node if there is one.
    Cluster,
}

/// Asks whether a node needs the work. It is a file on the node, or else a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProbeSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_needed_on: Vec<i32>,
    #[serde(flatten, skip_serializing_if = "is_default")]
    container: ContainerSpec,
}

impl ProbeSpec {
    /// The exit code of `usher node probe-file` if there is no such file. No error, panic or signal gives it.
    pub const FILE_IS_ABSENT: u8 = 10;
    /// Shells and container runtimes use the codes above this for a command that did not start, or was killed.
    const LAST_OWN_CODE: i32 = 125;

    /// None if it looks for a file.
    pub fn container(&self) -> Option<&ContainerSpec> {
        (self.file.is_none() && !is_default(&self.container)).then_some(&self.container)
    }

    /// Whether an exit code says that the node needs no work. 0 says that it does, and any other is a failure.
    pub fn means_not_needed(&self, exit_code: i32) -> bool {
        match self.file {
            Some(_) => exit_code == i32::from(Self::FILE_IS_ABSENT),
            None => self.not_needed_on.contains(&exit_code),
        }
    }

    /// Its container is checked with the others.
    pub(super) fn check(&self) -> Result<(), Invalid> {
        match &self.file {
            Some(_) if !is_default(&self.container) => {
                Err(Invalid::new("file", "a container's fields are set too; keep either file or those"))
            }
            Some(_) if !self.not_needed_on.is_empty() => {
                Err(Invalid::new("notNeededOn", "it is for a container's exit codes, and file is set; remove it"))
            }
            Some(file) => check_file(file),
            None if self.container().is_none() => {
                Err(Invalid::new("", "it asks nothing; set file, or image and notNeededOn"))
            }
            None => self.check_exit_codes(),
        }
    }

    fn check_exit_codes(&self) -> Result<(), Invalid> {
        if self.not_needed_on.is_empty() {
            let message = "it is missing; list the exit codes that mean that the node needs no work, such as [1]";
            return Err(Invalid::new("notNeededOn", message));
        }
        for (index, code) in self.not_needed_on.iter().enumerate() {
            let cause = match *code {
                1..=Self::LAST_OWN_CODE => continue,
                0 => "means that the node needs the work",
                126..=255 => "means that the command did not start or was killed",
                _ => "is not an exit code",
            };
            let message =
                format!("{code} {cause}; have the command exit with a code from 1 to {}", Self::LAST_OWN_CODE);
            return Err(Invalid::new(format!("notNeededOn[{index}]"), message));
        }
        Ok(())
    }
}

fn check_file(file: &str) -> Result<(), Invalid> {
    const LONGEST: usize = 4095;
    let is_plain = file.len() <= LONGEST && file.trim() == file && !file.contains(char::is_control);
    let message = if !file.starts_with('/') || file.ends_with('/') || !is_plain {
        format!("{file:?} is not a file's absolute path; write one such as /run/reboot-required")
    } else if file.contains(['*', '?']) {
        format!("{file:?} is a pattern, which would never be found; name one file, or probe with a container")
    } else if let Some(on_node) = file.strip_prefix("/host/") {
        // A file that is never found would leave every node unpatched, and look like success.
        format!("the path is one on the node, and not in a container; write /{on_node}")
    } else {
        return Ok(());
    };
    Err(Invalid::new("file", message))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RebootSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
}

impl RebootSpec {
    const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);

    /// How long the node has to come back with a new boot ID.
    pub fn timeout(&self) -> SignedDuration {
        self.timeout.as_deref().and_then(|timeout| parse_duration(timeout).ok()).unwrap_or(Self::DEFAULT_TIMEOUT)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        match self.timeout.as_deref().map(parse_duration) {
            Some(Err(error)) => Err(Invalid::new("timeout", error.to_string())),
            Some(Ok(timeout)) if !timeout.is_positive() => {
                Err(Invalid::new("timeout", "no node can be back in that time; write one such as 30m"))
            }
            _ => Ok(()),
        }
    }
}
