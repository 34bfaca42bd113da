//! A compiled module that is ready to be instantiated, and what it says of itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use super::host::Host;
use super::{Identity, Instance, LogBudget, Runtime, SETUP, interface};
use crate::facts::{Text, Timestamp, clip};
use crate::policy::compile::Artefact;
use crate::rollout::{Hook, View};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub description: String,
    pub hooks: Vec<Hook>,
    /// A JSON Schema of its config. Its texts are as the module gave them.
    pub schema: Value,
}

pub(in crate::policy) struct Module {
    pub(super) runtime: &'static Runtime,
    pub(super) linked: InstancePre<Host>,
    exports: Vec<(&'static str, ComponentExportIndex)>,
}

impl Module {
    pub fn new(runtime: &'static Runtime, artefact: &Artefact) -> Result<Self, String> {
        let unfit = |error: wasmtime::Error| format!("its module cannot be loaded: {error:#}");
        #[allow(unsafe_code)]
        // SAFETY: an `Artefact` holds only what `precompile_component` gave, whole and unchanged.
        let component = unsafe { Component::deserialize(&runtime.engine, artefact.bytes()) }.map_err(unfit)?;
        let setup = [(SETUP, &["describe", "check", "configure"][..])];
        let mut exports = Vec::new();
        for (name, functions) in setup.into_iter().chain(Hook::ALL.map(|hook| (hook.name(), functions_of(hook)))) {
            let Some(within) = component.get_export_index(None, interface(name)) else { continue };
            let find =
                |&function: &&'static str| Some((function, component.get_export_index(Some(&within), function)?));
            exports.extend(functions.iter().filter_map(find));
        }
        Ok(Self { linked: runtime.linker.instantiate_pre(&component).map_err(unfit)?, runtime, exports })
    }

    pub(super) fn export(&self, function: &str) -> Option<&ComponentExportIndex> {
        self.exports.iter().find(|(name, _)| *name == function).map(|(_, index)| index)
    }

    /// An instance for calls outside any pass, with a view that holds nothing but the time.
    pub fn alone(self: &Arc<Self>, name: &Text) -> Result<(Instance, Arc<View>), String> {
        let view = Arc::new(View::empty(Timestamp::now()));
        let identity = Identity { name: name.clone(), position: 0, grants: Arc::default() };
        let mut instance = Instance::new(self, identity, LogBudget::default(), &view);
        instance.start(&view)?;
        Ok((instance, view))
    }

    pub fn describe(self: &Arc<Self>, name: &Text) -> Result<Description, String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Said {
            name: String,
            version: String,
            description: String,
            hooks: Vec<String>,
            schema: Value,
        }

        let (mut instance, view) = self.alone(name)?;
        let said: Said = serde_json::from_str(&instance.describe(&view)?)
            .map_err(|error| format!("in describe it gave malformed output: {error}"))?;
        if let Some(unknown) = said.hooks.iter().find(|said| Hook::ALL.iter().all(|hook| hook.name() != *said)) {
            return Err(format!("its module needs a newer interface: it has the hook {unknown:?}; upgrade usher"));
        }
        let hooks =
            Vec::from_iter(Hook::ALL.into_iter().filter(|hook| said.hooks.iter().any(|said| said == hook.name())));
        if hooks.is_empty() {
            return Err("its module has no hook, so it would decide nothing; give it one".into());
        }
        if let Some(hook) = hooks.iter().find(|&&hook| functions_of(hook).iter().any(|f| self.export(f).is_none())) {
            return Err(format!("its module lists the hook {} and does not export it; build it again", hook.name()));
        }
        Ok(Description {
            name: clip(&said.name, 64),
            version: clip(&said.version, 64),
            description: clip(&said.description.replace("\n\n", " "), 1024),
            hooks,
            schema: said.schema,
        })
    }
}

fn functions_of(hook: Hook) -> &'static [&'static str] {
    match hook {
        Hook::Schedule => &["firings", "fire"],
        Hook::Supersede => &["supersede"],
        Hook::Rank => &["rank-plans", "rank-nodes"],
        Hook::Admit => &["admit-plans", "admit-nodes"],
        Hook::Need => &["need"],
        Hook::Proceed => &["proceed"],
        Hook::Release => &["release"],
        Hook::Recover => &["recover"],
        Hook::Review => &["review"],
    }
}
