//! What a slot has put on its node.

/// Once anything may have been written to the node, the slot has to end with another write. That changes the node's
/// resource version, and so voids any write that is still on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeClaim {
    None,
    Marked,
    /// Marked, and it wants the node cordoned.
    Cordon,
    /// Its Job was adopted from system-upgrade-controller and cordons by itself, so no annotation names this slot.
    AdoptedCordon,
    /// It had such a cordon, and wants it lifted.
    LiftedAdoptedCordon,
}

impl NodeClaim {
    pub fn is_marked(self) -> bool {
        self != Self::None
    }

    pub fn wants_cordon(self) -> bool {
        matches!(self, Self::Cordon | Self::AdoptedCordon)
    }

    pub fn is_adopted(self) -> bool {
        matches!(self, Self::AdoptedCordon | Self::LiftedAdoptedCordon)
    }

    pub fn marked(self) -> Self {
        if self == Self::None { Self::Marked } else { self }
    }

    pub fn with_cordon(self) -> Self {
        if self.is_adopted() { Self::AdoptedCordon } else { Self::Cordon }
    }

    pub fn without_cordon(self) -> Self {
        match self {
            Self::Cordon => Self::Marked,
            Self::AdoptedCordon => Self::LiftedAdoptedCordon,
            other => other,
        }
    }

    /// For when the node's annotations name the slot, as they would for a cordon of its own.
    pub fn no_longer_adopted(self) -> Self {
        match self {
            Self::AdoptedCordon => Self::Cordon,
            Self::LiftedAdoptedCordon => Self::Marked,
            other => other,
        }
    }
}
