//! A pod of one of those Jobs.

use super::{Text, Timestamp};

/// What keeps a pod's `upgrade` from starting until usher annotates the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// An init container that reads the pod's annotations, with the image's shell or as `usher node wait`.
    Shell,
    /// A mount whose path comes from the annotation, so that the kubelet cannot create the container without it.
    /// It needs nothing of the image, but shows as an error.
    Mount,
}

/// What the pod's `start` annotation says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Signal {
    #[default]
    None,
    Given,
    /// The pod may have acted on it before that.
    TakenBack,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobPod {
    pub name: Text,
    pub uid: Text,
    pub resource_version: Text,
    /// From its `controller-uid` label, which outlives the Job.
    pub job_uid: Text,
    /// From the stamp, or else from its labels.
    pub plan: Text,
    pub node: Text,
    /// Where it runs, once it is placed. That is another node than its slot's for `runsOn: cluster`.
    pub host: Text,
    pub created: Timestamp,
    pub hold: Option<Hold>,
    /// It has a `prepare` init container that has yet to succeed.
    pub prepares: bool,
    /// It has reached its hold: it is on its node, and its image, volumes and variables are there.
    pub is_held: bool,
    /// Its image cannot run the shell of its hold.
    pub lacks_shell: bool,
    pub signal: Signal,
    /// Whether its `upgrade` or `reboot` container is running or has run. A status of "container not found" does not count.
    pub upgrade_started: bool,
    /// Whether any of its containers is running or has run.
    pub has_run: bool,
    /// Its phase is Succeeded or Failed.
    pub ended: bool,
    pub succeeded: bool,
    pub deleting: bool,
    /// The pod was deleted. Its last state is kept for as long as its Job exists.
    pub departed: bool,
    /// Why it does not run, if that is not routine: unschedulable, an image that cannot be pulled.
    pub trouble: Option<Text>,
    /// The container that ran and failed.
    pub exit: Option<Exit>,
}

impl JobPod {
    pub fn is_live(&self) -> bool {
        !self.ended && !self.departed
    }

    /// Whether a signal is all that its `upgrade` lacks, or lacked when the pod last reported.
    pub fn awaits_signal(&self) -> bool {
        self.is_held && self.is_live() && !self.deleting
    }

    /// Whether it was signalled, and has yet to report what came of that.
    pub fn may_be_starting(&self) -> bool {
        self.signal != Signal::None && !self.ended && self.trouble.is_none()
    }

    pub fn may_be_upgrading(&self) -> bool {
        self.is_live() && (self.upgrade_started || self.may_be_starting())
    }

    /// Whether it runs nothing of the Plan's, and cannot without a signal.
    pub fn is_idle(&self) -> bool {
        self.hold.is_some() && self.signal == Signal::None && !self.prepares && !self.upgrade_started
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub container: Text,
    pub code: i32,
    /// The end of its termination message.
    pub last_words: Text,
}

impl Exit {
    const EXITED: &str = " exited with code ";

    /// Where the last words begin in a message that quotes an exit.
    pub fn last_words_in(message: &str) -> Option<usize> {
        message.match_indices(Self::EXITED).find_map(|(at, _)| {
            let after_code =
                message[at + Self::EXITED.len()..].trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
            after_code.strip_prefix(": ").map(|words| message.len() - words.len())
        })
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let colon = if self.last_words.is_empty() { "" } else { ": " };
        write!(f, "{}{}{}{colon}{}", self.container, Self::EXITED, self.code, self.last_words)
    }
}
