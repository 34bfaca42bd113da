//! The format of a Plan's approval annotations, which `usher approve` writes and the `approval` policy reads.
//!
//! `approve` is a comma-separated list of `<hash>` for a whole target, or `<hash>/<part>` for a group or a node.
//! `approved-job` is `<hash>=<content>`, with the digest of what the Job ran when that hash was approved.

use std::collections::BTreeSet;

/// The command that a policy tells a person to run when it waits for an approval.
pub const COMMAND: &str = "usher approve";

/// Whether the list can hold this name of a group or a node.
pub fn is_part(name: &str) -> bool {
    !name.is_empty() && !name.contains([',', ' '])
}

/// The target that a person approves.
pub struct Approval<'a> {
    pub hash: &'a str,
    /// The digest of what the Job runs.
    pub content: &'a str,
}

impl Approval<'_> {
    /// The value of `approved-job`.
    pub fn job(&self) -> String {
        format!("{}={}", self.hash, self.content)
    }

    /// Whether a value of `approved-job` names the same Job. None if it is about another hash.
    pub fn is_same_job(&self, written: &str) -> Option<bool> {
        written.starts_with(self.hash).then(|| written == self.job())
    }

    /// The value of `approve` that adds these parts, or with no parts the whole target, to the `earlier` entries.
    ///
    /// Earlier entries for this hash stay only if they were for the `same_job`: this approval must not revive them.
    /// Those for another hash stay only if it is the `latest_hash`, whose rollout is still to come.
    pub fn entries<'a>(
        &self,
        parts: &[impl AsRef<str>],
        earlier: impl Iterator<Item = &'a str>,
        same_job: bool,
        latest_hash: &str,
    ) -> String {
        let stays = |entry: &&str| if entry.starts_with(self.hash) { same_job } else { entry.starts_with(latest_hash) };
        let mut entries: BTreeSet<String> = earlier.filter(stays).map(str::to_owned).collect();
        entries.extend(parts.iter().map(|part| format!("{}/{}", self.hash, part.as_ref())));
        entries.extend(parts.is_empty().then(|| self.hash.to_owned()));
        Vec::from_iter(entries).join(",")
    }
}
