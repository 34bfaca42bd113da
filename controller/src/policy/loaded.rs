//! A policy after loading: ready to be asked, or broken and able to say why.

use std::fmt;
use std::sync::Arc;

use super::compile::NotCompiled;
use super::manifest::{BUDGETS, PODS, WORKLOADS};
use super::sandbox::{Grants, Module};
use super::{Description, Manifest, Read};
use crate::facts::Text;

#[derive(Clone)]
pub struct Loaded(pub(super) Arc<Parts>);

#[derive(Default)]
pub(super) struct Parts {
    pub name: Text,
    pub source_digest: Text,
    pub manifest: Manifest,
    /// Kept by a broken policy too, so that mending its manifest compiles nothing.
    pub compiled: Option<Arc<Compiled>>,
    /// Its config, as JSON.
    pub config: String,
    pub grants: Arc<Grants>,
    pub fault: Option<Text>,
}

/// The result of compiling one module, shared by the policies that use it.
pub(super) struct Compiled {
    /// None if it could not be unpacked.
    pub digest: Option<Text>,
    pub outcome: Result<(Arc<Module>, Description), NotCompiled>,
}

impl Loaded {
    pub fn name(&self) -> &Text {
        &self.0.name
    }

    /// [`super::Source::digest`] of what it was loaded from.
    pub fn source_digest(&self) -> &Text {
        &self.0.source_digest
    }

    /// The SHA-256 of the unpacked module, in hex.
    pub fn module_digest(&self) -> Option<&Text> {
        self.0.compiled.as_ref()?.digest.as_ref()
    }

    pub fn description(&self) -> Option<&Description> {
        self.0.compiled.as_ref()?.outcome.as_ref().ok().map(|(_, description)| description)
    }

    /// Its manifest, or as much of it as could be read.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// Why it did not load, with the remedy.
    pub fn fault(&self) -> Option<&Text> {
        self.0.fault.as_ref()
    }

    /// Whether loading failed because of the machine and not the policy, so that it should be tried again.
    pub fn was_interrupted(&self) -> bool {
        self.0.compiled.as_ref().is_some_and(|compiled| compiled.was_interrupted())
    }

    /// What it is granted by name. A policy that did not load is granted nothing.
    pub fn reads(&self) -> &[Read] {
        &self.0.grants.reads
    }

    /// Whether it is granted `workloads`.
    pub fn workloads(&self) -> bool {
        self.0.grants.workloads
    }

    /// The facts that it is granted by a word, such as `pods`.
    pub fn facts(&self) -> impl Iterator<Item = &'static str> {
        let Grants { workloads, pods, budgets, .. } = *self.0.grants;
        [(WORKLOADS, workloads), (PODS, pods), (BUDGETS, budgets)]
            .into_iter()
            .filter_map(|(fact, has)| has.then_some(fact))
    }

    pub(super) fn module(&self) -> Option<&Arc<Module>> {
        let compiled = self.0.compiled.as_ref().filter(|_| self.0.fault.is_none())?;
        compiled.outcome.as_ref().ok().map(|(module, _)| module)
    }
}

impl Compiled {
    pub fn was_interrupted(&self) -> bool {
        matches!(self.outcome, Err(NotCompiled::Interrupted(_)))
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loaded").field("name", self.name()).field("fault", &self.fault()).finish_non_exhaustive()
    }
}
