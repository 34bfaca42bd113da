//! Loads a policy step by step: manifest, module, config and grants. It stops at the first fault.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::compile::{Artefact, Cache, NotCompiled, unpack};
use super::limits::{COMPILE_TIMEOUT, MAX_READS};
use super::loaded::{Compiled, Parts};
use super::manifest::{BUDGETS, NOT_NEEDED, PODS, WORKLOADS};
use super::sandbox::{Grants, Module, Runtime};
use super::{
    Compiler, Loaded, MANIFEST_KEY, MODULE_KEY, Manifest, Pulled, Read, RegistryModule, STANDARD, Source, hex, stock,
};
use crate::facts::{Text, clip};
use crate::rollout::{Hook, Reason};

/// It runs guests on its caller's thread: see [`super::STACK_BYTES`].
pub struct Loader {
    runtime: &'static Runtime,
    compiler: Compiler,
    timeout: Duration,
    cache: Option<Cache>,
    pull: fn(&RegistryModule) -> Pulled,
    /// By the digest of the bytes as given. Each has a lock of its own, so a slow module keeps no other waiting.
    in_use: Mutex<HashMap<String, Arc<Mutex<Weak<Compiled>>>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot set up the WASM sandbox: {0}")]
pub struct NoSandbox(&'static str);

impl Loader {
    pub fn new(compiler: Compiler) -> Result<Self, NoSandbox> {
        let runtime = Runtime::get().map_err(NoSandbox)?;
        let cache = Cache::from_environment();
        let pull = |wanted: &RegistryModule| {
            Pulled::failed(&wanted.reference, format!("{} has not been pulled", wanted.reference))
        };
        Ok(Self { runtime, compiler, timeout: COMPILE_TIMEOUT, cache, pull, in_use: Mutex::default() })
    }

    pub fn with_compile_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The folder in which compiled modules are kept, in place of the one that the environment names.
    pub fn with_cache(self, folder: Option<PathBuf>) -> Self {
        Self { cache: folder.map(Cache), ..self }
    }

    /// How to get a module from a registry, for a source that comes without it.
    pub fn with_pull(self, pull: fn(&RegistryModule) -> Pulled) -> Self {
        Self { pull, ..self }
    }

    /// Blocks while a custom module compiles. A policy that is broken comes back with its fault.
    pub fn load(&self, source: &Source) -> Loaded {
        let (manifest, fault) = Manifest::of(source);
        let module = self.module(source, &manifest, fault.is_none());
        let parts = Parts { name: source.name.clone(), source_digest: source.digest(), manifest, ..Parts::default() };
        self.complete(parts, module.as_deref().map_err(String::clone), fault)
    }

    fn module<'a>(&self, source: &'a Source, manifest: &Manifest, may_pull: bool) -> Result<Cow<'a, [u8]>, String> {
        match (manifest.stock.as_deref().and_then(stock::module), source.module()?, &manifest.module) {
            (Some(_), Some(_), _) => Err("it has both `stock` and a module of its own; keep one".to_owned()),
            (_, Some(_), Some(_)) => Err(format!("it has both `module` and a {MODULE_KEY} of its own; keep one")),
            (Some(module), ..) | (_, Some(module), _) => Ok(module.into()),
            (None, None, Some(wanted)) => {
                let pulled = source.pulled().or_else(|| may_pull.then(|| (self.pull)(wanted)));
                pulled.unwrap_or_default().module(wanted).map(Cow::Owned)
            }
            (None, None, None) => {
                Err(format!("it has no module; name a `stock` or a `module` in {MANIFEST_KEY}, or add {MODULE_KEY}"))
            }
        }
    }

    /// The built-in policy.
    pub fn standard(&self) -> Loaded {
        let manifest = Manifest { stock: Some(STANDARD.into()), ..Manifest::default() };
        let parts = Parts { name: STANDARD.into(), manifest, ..Parts::default() };
        self.complete(parts, stock::module(STANDARD).ok_or_else(|| "its module is not built in".into()), None)
    }

    fn complete(&self, mut parts: Parts, module: Result<&[u8], String>, fault: Option<String>) -> Loaded {
        let done = match (fault, module) {
            (None, Ok(module)) => {
                let compiled = parts.compiled.insert(self.compiled(module, &parts.name)).clone();
                match &compiled.outcome {
                    Ok((_, described))
                        if described.hooks.contains(&Hook::Need) && !parts.manifest.allows_not_needed =>
                    {
                        Err(format!(
                            "it can call nodes done with no Job; if that is meant, add `allow: [{NOT_NEEDED}]` to {MANIFEST_KEY}"
                        ))
                    }
                    Ok((module, _)) => configure(&mut parts, module),
                    Err(NotCompiled::Refused(cause) | NotCompiled::Interrupted(cause)) => Err(cause.clone()),
                }
            }
            (Some(fault), module) => {
                parts.compiled = module.ok().and_then(|module| self.entry(module).try_lock().ok()?.upgrade());
                Err(fault)
            }
            (None, Err(fault)) => Err(fault),
        };
        parts.fault = done.err().map(|cause| clip(&cause, Reason::MAX_BYTES).into());
        Loaded(Arc::new(parts))
    }

    fn entry(&self, module: &[u8]) -> Arc<Mutex<Weak<Compiled>>> {
        let key = hex(Sha256::new_with_prefix(module));
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|_, entry| {
            Arc::strong_count(entry) > 1 || entry.try_lock().is_ok_and(|held| held.strong_count() > 0)
        });
        in_use.entry(key).or_default().clone()
    }

    fn compiled(&self, module: &[u8], name: &Text) -> Arc<Compiled> {
        let entry = self.entry(module);
        let mut entry = entry.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = entry.upgrade() {
            return known;
        }
        let compiled = Arc::new(match unpack(module) {
            Err(cause) => Compiled { digest: None, outcome: Err(NotCompiled::Refused(cause)) },
            Ok(plain) => {
                let digest = hex(Sha256::new_with_prefix(&plain));
                let module = match Artefact::of_stock(module) {
                    Some(artefact) => Module::new(self.runtime, &artefact).map_err(NotCompiled::Interrupted),
                    None => self.compile(&plain, &digest),
                };
                let outcome = module.map(Arc::new).and_then(|module| {
                    let description = module.describe(name).map_err(NotCompiled::Refused)?;
                    Ok((module, description))
                });
                Compiled { digest: Some(digest.into()), outcome }
            }
        });
        if !compiled.was_interrupted() {
            *entry = Arc::downgrade(&compiled);
        }
        compiled
    }

    fn compile(&self, plain: &[u8], digest: &str) -> Result<Module, NotCompiled> {
        let kept = self.cache.as_ref().and_then(|cache| cache.get(digest));
        // Cached code from another build or another processor fails to load here, and is compiled again.
        if let Some(module) = kept.and_then(|artefact| Module::new(self.runtime, &artefact).ok()) {
            return Ok(module);
        }
        let artefact = self.compiler.compile(plain, self.timeout)?;
        if let Some(cache) = &self.cache {
            cache.put(digest, &artefact);
        }
        Module::new(self.runtime, &artefact).map_err(NotCompiled::Interrupted)
    }
}

/// Has the module judge its config, and settles what it is granted.
fn configure(parts: &mut Parts, module: &Arc<Module>) -> Result<(), String> {
    parts.config = Value::Object(parts.manifest.config.clone()).to_string();
    let (mut instance, view) = module.alone(&parts.name)?;
    let needs: Vec<Value> = serde_json::from_str(&instance.check(&view, &parts.config)?)
        .map_err(|error| format!("in check it gave malformed output: {error}"))?;
    parts.grants = Arc::new(grant(&parts.manifest, &needs)?);
    Ok(())
}

/// Works out what the policy may read. A stock policy gets what it asks for. A custom module gets only what its
/// manifest grants, which must cover the names that it asks for.
fn grant(manifest: &Manifest, needs: &[Value]) -> Result<Grants, String> {
    let listed = |need: &Value| match need.as_str() {
        Some(fact) => manifest.facts.contains(&fact),
        None => manifest.reads.iter().any(|read| need["name"] == **read.name()),
    };
    let name_of = |need: &Value| need.as_str().or(need["name"].as_str()).unwrap_or_default().to_owned();
    let unlisted: Vec<Value> = needs.iter().filter(|need| !listed(need)).cloned().collect();
    if let (None, Some(need)) = (&manifest.stock, unlisted.first()) {
        let name = name_of(need);
        return Err(format!("it needs {name:?}, which is not granted; list it under reads in {MANIFEST_KEY}: {need}"));
    }
    let (needed, facts) = Read::list(&unlisted).map_err(|fault| format!("config: {fault}"))?;
    if manifest.reads.len() + needed.len() > MAX_READS {
        return Err(format!("it has more than {MAX_READS} reads; split it into several policies"));
    }
    let [workloads, pods, budgets] =
        [WORKLOADS, PODS, BUDGETS].map(|it| manifest.facts.contains(&it) || facts.contains(&it));
    Ok(Grants { workloads, pods, budgets, reads: [manifest.reads.clone(), needed].concat() })
}
