//! Turns a Plan and a node into the Job that upgrades it.

mod build;
mod container;
mod hold;
mod obstacle;
mod own_image;
mod settings;
#[cfg(test)]
mod tests;
mod volumes;

use std::sync::Arc;

pub use build::{build, name};
pub use obstacle::{Obstacle, lacks_own_image, needed_secrets, obstacle};
pub use own_image::{OWN_IMAGE_VARIABLE, OwnImage};
pub use settings::{BadVariable, Settings};

use crate::facts::{Hold, PlanFacts, Spec, Stamp, Text};

/// All that one Job is made from.
#[derive(Clone, Debug)]
pub struct Order {
    pub stamp: Stamp,
    pub hostname: Text,
    pub windows: bool,
    /// An earlier pod has pulled the image on this node, and found no shell in it.
    pub lacks_shell: bool,
    /// Gives the Job its labels and annotations.
    pub plan: Arc<PlanFacts>,
    /// What to run, which differs from the Plan's own spec while an edit is deferred.
    pub spec: Arc<Spec>,
}

impl Order {
    pub fn hold(&self) -> Option<Hold> {
        self.stamp.step.disrupts().then_some(if self.windows || self.lacks_shell { Hold::Mount } else { Hold::Shell })
    }
}
