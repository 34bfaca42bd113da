//! The answers that a policy gives.

use crate::Wait;

/// A pass, `Ok(())`, or an objection.
///
/// A [`Wait`] converts into each hook's mildest objection, so `?` works on any rule or fact that gives one.
pub type Verdict<Objection = Wait> = Result<(), Objection>;

/// An objection to a new target or spec.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Supersede {
    /// The edit is kept, and takes effect once no policy objects.
    Defer(Wait),
    /// As `Defer`, and the API server turns down a change of version, with the reason as its message.
    Refuse(Wait),
}

/// An objection to running a Plan on a node at all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// It cannot be told yet. The node stays pending, and does not start.
    Wait(Wait),
    /// The node has what the Plan would give it. It is done with no Job, unless another policy waits.
    NotNeeded(Wait),
}

/// What a slot is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Evict the node's pods.
    Evict,
    /// Run the `upgrade` container.
    Upgrade,
}

/// An objection to a slot's next step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proceed {
    /// The node keeps its slot and its cordon, and waits.
    Wait(Wait),
    /// The node loses its slot and its cordon, and is pending again. Hold it in `admit` too, or it starts over at once.
    GiveBack(Wait),
}

/// An objection to calling a node done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Release {
    /// Not yet. The cordon is lifted meanwhile, unless the wait [keeps](Wait::keep_cordon) it.
    Wait(Wait),
    /// The node has failed.
    Fail(Wait),
}

/// What to do about a failed node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recover {
    /// Try again: at the wait's [time](Wait::until), or else at once.
    Retry(Wait),
    /// Go on without the node.
    Skip(Wait),
    /// The node keeps its slot until a person acts. The Plan's other slots go on.
    Stay(Wait),
    /// As `Stay`, and the Plan gets no new slot meanwhile.
    Stop(Wait),
}

/// An objection to a rollout as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Review {
    /// The rollout does not end yet, even if every node is done.
    NotComplete(Wait),
    /// The Plan gets no new slot for as long as this is the answer.
    Stop(Wait),
}

impl From<Wait> for Supersede {
    fn from(wait: Wait) -> Self {
        Self::Defer(wait)
    }
}

impl From<Wait> for Need {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

impl From<Wait> for Proceed {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

impl From<Wait> for Release {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

impl From<Wait> for Review {
    fn from(wait: Wait) -> Self {
        Self::NotComplete(wait)
    }
}
