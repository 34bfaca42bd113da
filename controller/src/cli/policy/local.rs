//! A policy on this machine: a stock one, a module's file or a crate's folder, with its manifest.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::policy::limits::{MAX_MANIFEST_BYTES, MAX_MODULE_BYTES, size};
use crate::policy::{Compiler, Loader, MANIFEST_KEY, MODULE_KEY, PACKED_MODULE_KEY, Source, nearest, stock};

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

pub fn loader() -> anyhow::Result<Loader> {
    Ok(Loader::new(Compiler::Child(std::env::current_exe().context("cannot find usher's own binary")?))?)
}

impl Local {
    /// None if the word is neither a stock policy nor a path that exists.
    pub fn find(word: &Path) -> anyhow::Result<Option<Self>> {
        if let Some(name) = word.to_str().filter(|name| stock::module(name).is_some()) {
            return Ok(Some(Self { code: Code::Stock(name.to_owned()), manifest: format!("stock: {name}\n") }));
        }
        if !word.is_dir() {
            return word.exists().then(|| Self::of_module(word)).transpose();
        }
        match [MODULE_KEY, PACKED_MODULE_KEY].map(|name| word.join(name)).iter().find(|path| path.exists()) {
            Some(module) => Self::of_module(module).map(Some),
            None => bail!("{} has no {MODULE_KEY}: run `usher policy build` in it", word.display()),
        }
    }

    /// A `policy.wasm` goes with the `policy.yaml` beside it.
    pub fn of_module(path: &Path) -> anyhow::Result<Self> {
        let mut module = read(path, MAX_MODULE_BYTES)?;
        if module.len() > PACK_ABOVE && wasmparser::Parser::is_core_wasm(&module) {
            let mut packer = GzEncoder::new(Vec::new(), Compression::best());
            packer.write_all(&module)?;
            module = packer.finish()?;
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

pub fn not_found(word: &Path) -> anyhow::Error {
    let hint = match nearest(&word.to_string_lossy(), stock::names()) {
        Some(meant) => format!("did you mean {meant}?"),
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
