//! Compiles the stock policies to machine code, so that using one costs neither a compiler's time nor its memory.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::{env, panic, thread};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use wasmtime::error::Context;
use wasmtime::{Engine, Error, Result};

use crate::policy::compile::wrap::as_component;
use crate::policy::engine::config;

pub fn compile_all() -> Result<()> {
    println!("cargo::rerun-if-changed=stock");
    // With a target named, the code uses nothing that only this machine's processor has.
    let engine = Engine::new(config().target(&env::var("TARGET")?)?)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for entry in fs::read_dir("stock")? {
            let (entry, engine) = (entry?, &engine);
            let (from, to) = (entry.path(), out.join(entry.file_name()));
            if from.extension().is_some_and(|extension| extension == "gz") {
                threads.push(scope.spawn(move || compile(engine, &from, &to).context(from.display().to_string())));
            }
        }
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

fn compile(engine: &Engine, from: &Path, to: &Path) -> Result<()> {
    let mut module = Vec::new();
    GzDecoder::new(File::open(from)?).read_to_end(&mut module)?;
    let code = engine.precompile_component(&as_component(&module).map_err(Error::msg)?)?;
    let mut packed = GzEncoder::new(File::create(to)?, Compression::default());
    packed.write_all(&code)?;
    packed.finish()?;
    Ok(())
}
