//! Turns a Plan and a node into the Job that upgrades it.

mod build;
mod container;
mod hold;
mod obstacle;
mod own_image;
mod placement;
mod settings;
#[cfg(test)]
mod tests;
mod volumes;

use std::sync::Arc;

pub use build::{build, name};
pub use obstacle::{Obstacle, lacks_own_image, needed_secrets, obstacle, tolerates};
pub use own_image::{OWN_IMAGE_VARIABLE, OwnImage};
pub use placement::{Placement, placement};
pub use settings::{BadVariable, PublishedSettings, Settings};

use crate::facts::{Hold, PlanFacts, Spec, Stamp, Text};
use crate::plan::ContainerSpec;

/// All that one Job is made from.
#[derive(Clone, Debug)]
pub struct Order {
    pub stamp: Stamp,
    pub hostname: Text,
    pub address: Text,
    pub placement: Placement,
    pub windows: bool,
    /// An earlier pod has pulled the image on this node, and found no shell in it.
    pub lacks_shell: bool,
    /// Gives the Job its labels and annotations. None once it is deleted.
    pub plan: Option<Arc<PlanFacts>>,
    /// What to run, which differs from the Plan's own spec while an edit is deferred.
    pub spec: Arc<Spec>,
}

impl Order {
    pub fn hold(&self) -> Option<Hold> {
        let has_no_shell = self.lacks_shell || (self.windows && self.is_on_its_node());
        self.stamp.step.disrupts().then_some(if has_no_shell && !self.runs_usher() { Hold::Mount } else { Hold::Shell })
    }

    /// Whether it has the node's root and namespaces. Otherwise it is an ordinary pod, wherever it is placed.
    pub fn is_on_its_node(&self) -> bool {
        self.placement == Placement::Node
    }

    /// Whether its container is usher's own.
    fn runs_usher(&self) -> bool {
        self.container().is_none()
    }

    fn container(&self) -> Option<&ContainerSpec> {
        self.spec.containers().find(|(name, _)| *name == self.stamp.step.name()).map(|(_, container)| container)
    }
}
