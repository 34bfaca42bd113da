//! A crate's copy of the SDK, with a list of digests by which an edit to it can be told from an older release.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::plan::names::short_digest;

/// Within the crate.
pub const FOLDER: &str = "vendor/usher-sdk";
/// In the form that `sha256sum` writes.
const DIGESTS: &str = "SHA256SUMS";

/// The SDK's files, by their path in its crate.
const SDK: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/sdk_files.rs"));

/// By a file's path in the copy.
pub type Digests = BTreeMap<PathBuf, String>;

/// What a fresh copy in this folder is made of.
pub fn files(folder: &Path) -> Vec<(PathBuf, String)> {
    let list = SDK.iter().map(|(path, text)| format!("{}  {path}\n", digest(text.as_bytes()))).collect();
    SDK.iter()
        .map(|(path, text)| (folder.join(path), (*text).to_owned()))
        .chain([(folder.join(DIGESTS), list)])
        .collect()
}

pub fn write(files: Vec<(PathBuf, String)>) -> anyhow::Result<()> {
    files.into_iter().try_for_each(|(path, text)| {
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    })
}

/// Of this release's SDK.
pub fn current() -> Digests {
    SDK.iter().map(|(path, text)| (path.into(), digest(text.as_bytes()))).collect()
}

/// Of the files as usher wrote them. None if the copy has no list.
pub fn recorded(folder: &Path) -> Option<Digests> {
    let list = std::fs::read_to_string(folder.join(DIGESTS)).ok()?;
    Some(
        list.lines()
            .filter_map(|line| line.split_once("  "))
            .map(|(digest, path)| (path.into(), digest.into()))
            .collect(),
    )
}

/// Of the files as they are.
pub fn found(folder: &Path) -> io::Result<Digests> {
    let (mut found, mut folders) = (Digests::new(), vec![PathBuf::new()]);
    while let Some(within) = folders.pop() {
        for entry in folder.join(&within).read_dir()? {
            let entry = entry?;
            let (path, kind) = (within.join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() {
                folders.push(path);
            } else if path != Path::new(DIGESTS) {
                // usher writes no link, so one never passes for its file.
                found.insert(path, if kind.is_file() { digest(&std::fs::read(entry.path())?) } else { String::new() });
            }
        }
    }
    Ok(found)
}

/// Git may have changed the line endings, which is no edit.
fn digest(bytes: &[u8]) -> String {
    short_digest(String::from_utf8_lossy(bytes).replace("\r\n", "\n").as_bytes(), 64)
}
