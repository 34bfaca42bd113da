//! Turns a module into machine code. That can take any amount of time and memory, so a child process does it.

mod cache;
mod child;
mod wrap;

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder, MultiGzDecoder};

pub(super) use cache::Cache;
pub use cache::MODULE_CACHE_VARIABLE;
pub use child::{COMPILE_COMMAND, compile_main};

use super::limits::{MAX_MODULE_BYTES, size};
use super::{engine, stock};

#[derive(Clone, Debug)]
pub enum Compiler {
    /// Runs this `usher` binary as `compile-module`, under limits.
    Child(PathBuf),
    /// With no limit on time or memory: for tests, on modules that are trusted.
    InProcess,
}

#[derive(Clone, Debug)]
pub(super) enum NotCompiled {
    /// The module is at fault.
    Refused(String),
    /// The machine is at fault, and another try may succeed.
    Interrupted(String),
}

/// Machine code from our own compiler. Nothing else may be loaded: it runs with the host's rights.
pub(super) struct Artefact(Vec<u8>);

impl Artefact {
    /// The code that was compiled along with usher, if this is a stock module.
    pub fn of_stock(module: &[u8]) -> Option<Self> {
        let mut code = Vec::new();
        GzDecoder::new(stock::machine_code(module)?).read_to_end(&mut code).expect("the build script wrote it");
        Some(Self(code))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Compiler {
    pub(super) fn compile(&self, module: &[u8], timeout: Duration) -> Result<Artefact, NotCompiled> {
        match self {
            Self::Child(program) => child::run(program, module, timeout),
            Self::InProcess => compile(module).map_err(NotCompiled::Refused),
        }
        .map(Artefact)
    }
}

fn compile(module: &[u8]) -> Result<Vec<u8>, String> {
    let component = wrap::as_component(module)?;
    let engine = wasmtime::Engine::new(&engine::config());
    let compiled = engine.and_then(|engine| engine.precompile_component(&component));
    compiled.map_err(|error| format!("its module cannot be compiled: {}", error.root_cause()))
}

pub(super) fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

/// Compresses a module with gzip.
pub fn pack(module: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(module, Compression::best()).read_to_end(&mut packed).expect("reading from memory cannot fail");
    packed
}

/// Decompresses a module, up to the size limit. gzip is detected from the bytes and not from the key's name.
pub fn unpack(module: &[u8]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    let reader: Box<dyn Read> = if is_gzip(module) { Box::new(MultiGzDecoder::new(module)) } else { Box::new(module) };
    let read = reader.take(MAX_MODULE_BYTES as u64 + 1).read_to_end(&mut plain);
    read.map_err(|error| format!("its module cannot be unpacked ({error}); install it again"))?;
    if plain.len() > MAX_MODULE_BYTES {
        let limit = size(MAX_MODULE_BYTES);
        return Err(format!("its module is larger than {limit} unpacked; build it with `usher policy build`"));
    }
    Ok(plain)
}
