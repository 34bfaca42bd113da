//! `usher policy build`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::local::{Local, loader};
use super::warn;
use crate::cli::{Answer, Output};
use crate::policy::limits::size;
use crate::policy::{Description, Loaded, Loader, MODULE_KEY};

const TARGET: &str = "wasm32-unknown-unknown";

/// Build a policy's crate into policy.wasm, and check that the sandbox takes it.
#[derive(clap::Args)]
pub struct Args {
    /// The crate's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let Some(path) = compile(&args.folder)? else { return Ok(Answer::BadNews) };
    let (local, loader) = (Local::of_module(&path)?, loader()?);
    let Some((loaded, description)) = tried(&local, &loader, &path) else { return Ok(Answer::BadNews) };
    if let Some(fault) = loader.load(&local.source("policy", &local.manifest)).fault() {
        warn(format!("it will not load with its manifest as that stands: {fault}"));
    }
    let (bytes, Description { name, hooks, .. }) = (path.metadata()?.len() as usize, description);
    let json = json!({"module": path, "name": name, "bytes": bytes, "digest": loaded.module_digest(), "hooks": hooks});
    args.output.print(&json, || {
        let hooks = Vec::from_iter(hooks.iter().map(|hook| hook.name())).join(", ");
        format!("Built {}: the policy {name}, {}, with the hooks: {hooks}", path.display(), size(bytes))
    })?;
    Ok(Answer::Good)
}

/// Loads the module in the sandbox, or prints why it does not load. Keep the result to avoid compiling it again.
pub fn tried(local: &Local, loader: &Loader, path: &Path) -> Option<(Loaded, Description)> {
    let loaded = loader.load(&local.bare());
    let description = loaded.description().cloned();
    if let (None, Some(fault)) = (&description, loaded.fault()) {
        anstream::eprintln!("{} does not load: {fault}", path.display());
    }
    Some((loaded, description?))
}

/// Where the module is. None if the compiler has told the user why there is none.
pub fn compile(folder: &Path) -> anyhow::Result<Option<PathBuf>> {
    let manifest = folder.join("Cargo.toml");
    if !manifest.is_file() {
        bail!("there is no {}: run this in a policy's crate, or make one with `usher policy new`", manifest.display());
    }
    check_toolchain(folder)?;
    let mut cargo = tool("CARGO", "cargo", folder);
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    let Some(flags) = rust_flags(folder)? else { return Ok(None) };
    add_flags(&mut cargo, flags);
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo: install Rust")?;
    if !output.status.success() {
        return Ok(None);
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let files =
        messages.flat_map(|mut message| Vec::<PathBuf>::deserialize(message["filenames"].take()).unwrap_or_default());
    // cargo reports dependencies first, so the last module is the crate's own.
    let Some(built) = files.filter(|file| file.extension().is_some_and(|extension| extension == "wasm")).last() else {
        bail!("the crate builds no module: put crate-type = [\"cdylib\"] under [lib] in {}", manifest.display());
    };
    let module = if folder == Path::new(".") { MODULE_KEY.into() } else { folder.join(MODULE_KEY) };
    std::fs::write(&module, std::fs::read(built)?).with_context(|| format!("cannot write {}", module.display()))?;
    Ok(Some(module))
}

/// What rustc is told whatever the crate's profile says. None if cargo has told the user what is wrong with the crate.
///
/// Arithmetic that panics under `cargo test` must not wrap in the module. And a panic's message names its source file,
/// which must say nothing of this machine.
fn rust_flags(folder: &Path) -> anyhow::Result<Option<Vec<String>>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
        workspace_root: PathBuf,
        target_directory: PathBuf,
        build_directory: Option<PathBuf>,
    }
    #[derive(Deserialize)]
    struct Package {
        manifest_path: PathBuf,
        source: Option<String>,
    }

    let mut cargo = tool("CARGO", "cargo", folder);
    cargo.args(["metadata", "--format-version", "1", "--filter-platform", TARGET]);
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo: install Rust")?;
    if !output.status.success() {
        return Ok(None);
    }
    let metadata: Metadata = serde_json::from_slice(&output.stdout).context("cannot read what cargo metadata gave")?;
    let sysroot = tool("RUSTC", "rustc", folder).args(["--print", "sysroot"]).output().context("cannot run rustc")?;
    let sysroot = PathBuf::from(String::from_utf8_lossy(&sysroot.stdout).trim());

    // Sorted, since the last prefix that fits counts. cargo names the workspace's own files by relative paths.
    let mut folders = BTreeMap::from([(sysroot, "rust".into()), (metadata.target_directory, "target".into())]);
    folders.extend(metadata.build_directory.map(|folder| (folder, OsString::from("target"))));
    for Package { manifest_path, source } in &metadata.packages {
        let Some(own) = manifest_path.parent() else { continue };
        match (source, own.parent().zip(own.file_name())) {
            (Some(_), Some((registry, _))) => folders.insert(registry.into(), OsString::new()),
            (None, Some((_, name))) if !own.starts_with(&metadata.workspace_root) => {
                folders.insert(own.into(), name.into())
            }
            _ => None,
        };
    }
    let remaps = folders.iter().map(|(from, to)| format!("--remap-path-prefix={}={}", from.display(), to.display()));
    Ok(Some(["-Coverflow-checks=on", "-Cstrip=symbols"].map(String::from).into_iter().chain(remaps).collect()))
}

/// Adds to the user's own flags. cargo takes them from the first of these places that has any.
fn add_flags(cargo: &mut Command, flags: Vec<String>) {
    const ENCODED: &str = "CARGO_ENCODED_RUSTFLAGS";
    let own = std::env::var(ENCODED)
        .or_else(|_| std::env::var("RUSTFLAGS").map(|flags| Vec::from_iter(flags.split_whitespace()).join("\x1f")));
    match own {
        Ok(own) => cargo.env(ENCODED, format!("{own}\x1f{}", flags.join("\x1f")).trim_start_matches('\x1f')),
        Err(_) => cargo.arg("--config").arg(format!("target.{TARGET}.rustflags = {}", json!(flags))),
    };
}

/// Checks for the WASM target first. cargo would report its absence late, and once for each dependency.
fn check_toolchain(folder: &Path) -> anyhow::Result<()> {
    let output = tool("RUSTC", "rustc", folder).args(["--print", "target-libdir", "--target", TARGET]).output();
    let output = output.context("cannot run rustc: install Rust, for example from https://rustup.rs")?;
    if output.status.success() && !Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir() {
        bail!("this Rust cannot build for {TARGET}. To install that target: rustup target add {TARGET}");
    }
    Ok(())
}

/// A command for a Rust tool. It runs in the crate's folder, where a toolchain file may choose the version.
fn tool(variable: &str, usual: &str, folder: &Path) -> Command {
    let mut command = Command::new(std::env::var_os(variable).unwrap_or_else(|| OsString::from(usual)));
    command.current_dir(folder);
    command
}
