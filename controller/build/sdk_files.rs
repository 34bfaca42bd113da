//! Lists the SDK's files, which `usher policy new` writes into a new crate. `sdk/` links to them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub fn list() -> io::Result<()> {
    let sdk = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("sdk");
    println!("cargo::rerun-if-changed=sdk");
    let mut files = Vec::new();
    gather(&sdk, &mut files)?;
    files.sort();
    let entries = files.iter().map(|file| {
        let name = file.strip_prefix(&sdk).unwrap_or(file).to_string_lossy();
        // `cargo package` leaves out any folder that holds a Cargo.toml.
        let written = name.trim_end_matches(".in");
        format!("({written:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/sdk/\", {name:?}))),\n")
    });
    let list = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("sdk_files.rs");
    fs::write(list, format!("[{}]", entries.collect::<String>()))
}

fn gather(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            gather(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|extension| ["rs", "wit", "md", "in"].iter().any(|ours| extension == *ours))
        {
            files.push(path);
        }
    }
    Ok(())
}
