//! `usher policy update`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::sdk_copy::{self, Digests, FOLDER};
use crate::cli::{Answer, print};
use crate::facts::clip;
use crate::report::text;

/// Replace a crate's copy of the SDK with this release's.
#[derive(clap::Args)]
pub struct Args {
    /// The crate's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Replace a copy that has been edited, and keep it beside the new one
    #[arg(long)]
    force: bool,
}

pub fn run(Args { folder, force }: Args) -> anyhow::Result<Answer> {
    let copy = copy_in(&folder)?;
    let found = if copy.exists() { sdk_copy::found(&copy) } else { Ok(Digests::new()) };
    let found = found.with_context(|| format!("cannot read {}", copy.display()))?;
    let (current, recorded) = (sdk_copy::current(), sdk_copy::recorded(&copy));
    if found == current && recorded.as_ref() == Some(&current) {
        print(format!("{} is up to date.", copy.display()))?;
        return Ok(Answer::Good);
    }

    let is_ushers =
        |path, digest| [Some(&current), recorded.as_ref()].into_iter().flatten().any(|it| it.get(path) == Some(digest));
    let unknown = found.iter().filter(|(path, digest)| !is_ushers(*path, *digest));
    let unknown = Vec::from_iter(unknown.map(|(path, _)| clip(&path.to_string_lossy(), 200)));
    let named = text::names(&unknown[..unknown.len().min(10)], unknown.len());
    if recorded.is_some() && !unknown.is_empty() && !force {
        anstream::eprintln!(
            "Nothing was changed, since {} has edits of yours: {named}. Move them into your own crate, or give --force \
             to set that copy aside.",
            copy.display()
        );
        return Ok(Answer::BadNews);
    }

    let kept = replace(&copy, !unknown.is_empty()).with_context(|| format!("cannot replace {}", copy.display()))?;
    let version = env!("CARGO_PKG_VERSION");
    print(format!("{} is now the SDK of usher {version}. To try it: cargo test && usher policy test", copy.display()))?;
    match (kept, recorded) {
        (Some(kept), Some(_)) => print(format!("The old copy, with your edits to {named}, is in {}.", kept.display()))?,
        (Some(kept), None) => print(format!(
            "The old copy is in {}, since usher cannot tell whether it was edited. If it was not, delete it.",
            kept.display()
        ))?,
        (None, _) => {}
    }
    Ok(Answer::Good)
}

fn copy_in(folder: &Path) -> anyhow::Result<PathBuf> {
    let (manifest, copy) = (folder.join("Cargo.toml"), folder.join(FOLDER));
    let Ok(text) = std::fs::read_to_string(&manifest) else {
        bail!("cannot read {}: run this in a policy's crate, or make one with `usher policy new`", manifest.display());
    };
    if copy.is_symlink() {
        bail!("{} is a link: run this in the crate that has the copy itself", copy.display());
    }
    if !copy.exists() && !text.contains(FOLDER) {
        bail!("the crate has no copy of the SDK in {FOLDER}: update it where {} takes it from", manifest.display());
    }
    Ok(copy)
}

/// The new copy is whole before the old one moves. Gives where the old one is, if it was to be kept.
fn replace(copy: &Path, keeps: bool) -> anyhow::Result<Option<PathBuf>> {
    let vendor = copy.parent().unwrap_or(copy);
    std::fs::create_dir_all(vendor)?;
    let scratch = tempfile::tempdir_in(vendor)?;
    let fresh = scratch.path().join("new");
    sdk_copy::write(sdk_copy::files(&fresh))?;
    let mut beside = (1..).map(|number| copy.with_extension(format!("old{number}")));
    let kept = beside.find(|path| path.symlink_metadata().is_err()).filter(|_| keeps);
    if copy.exists() {
        std::fs::rename(copy, kept.clone().unwrap_or_else(|| scratch.path().join("old")))?;
    }
    std::fs::rename(fresh, copy)?;
    Ok(kept)
}
