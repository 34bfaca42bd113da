//! A policy as a command is given it: a stock one, a module's file or reference, or a crate's folder, with its manifest.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail};

pub use crate::cli::loader;
use crate::cli::modules;
use crate::policy::limits::{MAX_MANIFEST_BYTES, MAX_MODULE_BYTES, size};
use crate::policy::{
    MANIFEST_KEY, MODULE_KEY, PACKED_MODULE_KEY, Reference, RegistryModule, Source, nearest, pack, stock,
};

/// `kubectl apply` keeps a copy of what it applies, in base64, in an annotation of at most 256 KiB.
const PACK_ABOVE: usize = 128 << 10;

pub struct Local {
    pub code: Code,
    pub manifest: String,
}

pub enum Code {
    Stock(String),
    /// A module's bytes, compressed with gzip if it is large.
    Module(Vec<u8>),
}

impl Local {
    /// None if the word is neither a stock policy nor a path that exists.
    pub fn find(word: &Path) -> anyhow::Result<Option<Self>> {
        if let Some(name) = word.to_str().filter(|name| stock::module(name).is_some()) {
            return Ok(Some(Self { code: Code::Stock(name.to_owned()), manifest: format!("stock: {name}\n") }));
        }
        if let Some(reference) = reference(word)? {
            return Self::of_registry(reference).map(Some);
        }
        if !word.is_dir() {
            return word.exists().then(|| Self::of_module(word)).transpose();
        }
        match [MODULE_KEY, PACKED_MODULE_KEY].map(|name| word.join(name)).iter().find(|path| path.exists()) {
            Some(module) => Self::of_module(module).map(Some),
            None => bail!("{} has no {MODULE_KEY}: run `usher policy build` in it", word.display()),
        }
    }

    /// A module from a registry goes with the `policy.yaml` in `folder`.
    pub fn of_file_or_reference(word: &Path, folder: &Path) -> anyhow::Result<Self> {
        let Some(reference) = reference(word)? else { return Self::of_module(word) };
        let manifest = Some(folder.join(MANIFEST_KEY)).filter(|path| path.exists()).map(|path| read_manifest(&path));
        Ok(Self { manifest: manifest.transpose()?.unwrap_or_default(), ..Self::of_registry(reference)? })
    }

    /// It is only to be looked at in the sandbox, so a tag needs no signature.
    fn of_registry(reference: Reference) -> anyhow::Result<Self> {
        let wanted = RegistryModule { reference, key: None, pull_secret: None };
        let module = modules::pull(&wanted, None)?.verify(&wanted).map_err(|why| anyhow!(why))?;
        Ok(Self { code: Code::Module(module), manifest: String::new() })
    }

    /// A `policy.wasm` goes with the `policy.yaml` beside it.
    pub fn of_module(path: &Path) -> anyhow::Result<Self> {
        let mut module = read(path, MAX_MODULE_BYTES)?;
        if module.len() > PACK_ABOVE && wasmparser::Parser::is_core_wasm(&module) {
            module = pack(&module);
        }
        let beside = path.with_file_name(MANIFEST_KEY);
        let goes_with_it = path.file_name().is_some_and(|name| name == MODULE_KEY || name == PACKED_MODULE_KEY);
        let manifest = if goes_with_it && beside.exists() { read_manifest(&beside)? } else { String::new() };
        Ok(Self { code: Code::Module(module), manifest })
    }

    pub fn source(&self, name: &str, manifest: &str) -> Source {
        match &self.code {
            Code::Stock(_) => Source::stock(name, manifest),
            Code::Module(module) => Source::with_module(name, manifest, module.clone()),
        }
    }

    /// The policy with no settings, which is enough to read the module's description.
    pub fn bare(&self) -> Source {
        match &self.code {
            Code::Stock(name) => self.source("policy", &format!("stock: {name}")),
            Code::Module(_) => self.source("policy", ""),
        }
    }
}

/// None if the word is not meant as a reference to a registry.
pub fn reference(word: &Path) -> anyhow::Result<Option<Reference>> {
    let text = word.to_str().filter(|text| text.trim_start().starts_with(Reference::SCHEME));
    text.map(str::parse).transpose().map_err(|why| anyhow!("the reference is malformed: {why}"))
}

pub fn not_found(word: &Path) -> anyhow::Error {
    let hint = match nearest(&word.to_string_lossy(), stock::names()) {
        Some(meant) => format!("did you mean {meant}?"),
        None if format!("{}{}", Reference::SCHEME, word.display()).parse::<Reference>().is_ok() => {
            format!("for a module in a registry, begin with {}", Reference::SCHEME)
        }
        None => format!("the stock policies are {}", Vec::from_iter(stock::names()).join(", ")),
    };
    anyhow!("{word:?} is neither a file nor a stock policy: {hint}")
}

pub fn read_manifest(path: &Path) -> anyhow::Result<String> {
    let bytes = read(path, 2 * MAX_MANIFEST_BYTES)?;
    let text = crate::policy::decode(&bytes).map_err(|fault| anyhow!("{}: {fault}", path.display()))?;
    Ok(text.replace("\r\n", "\n"))
}

fn read(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.len() > limit {
        bail!("{} is larger than {}, the most that a policy takes", path.display(), size(limit));
    }
    Ok(bytes)
}
