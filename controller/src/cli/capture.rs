//! `usher capture`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::{Access, Answer, block_on};
use crate::cluster::{Capture, Kind};
use crate::input;
use crate::report::text::counted;

/// Save what `why` and `simulate` need of the cluster to one file.
///
/// It holds no Secret, no variable's value and no URL's path. Read it with `usher why --capture FILE` or `usher simulate --capture FILE`.
#[derive(clap::Args)]
pub struct Args {
    /// The file to write; - is standard output
    file: PathBuf,
}

pub fn run(Args { file }: Args, access: &Access) -> anyhow::Result<Answer> {
    // Other commands take their input in this place.
    if file != Path::new("-") && file.metadata().is_ok_and(|it| it.len() > 0) && Capture::read(&file).is_err() {
        bail!("{} exists, and is not a capture: name another file, or remove it", file.display());
    }
    let loader = crate::cli::loader()?;
    let capture = block_on(async { Capture::take(&access.home().await?, &loader).await })?;
    let counts = [(Kind::PLANS, "Plan"), (Kind::NODES, "node"), (Kind::PODS, "pod")];
    let [plans, nodes, pods] = counts.map(|(kind, noun)| counted(capture.count(&kind) as u64, noun));
    for (resource, why) in &capture.unreadable {
        anstream::eprintln!("warning: the capture lacks {resource}, since {why}");
    }
    let json = serde_json::to_string(&capture)? + "\n";
    drop(capture);
    if input::parse("the capture", json.as_bytes()).is_err() {
        bail!("a capture of {nodes} and {pods} is more than usher reads from a file: use `why` and `simulate --live`");
    }
    if file == Path::new("-") {
        super::print(json)?;
    } else {
        save(&file, &json).with_context(|| format!("cannot write {}", file.display()))?;
        super::print(format!("Saved {plans}, {nodes} and {pods} to {}.", file.display()))?;
    }
    Ok(Answer::Good)
}

/// An earlier capture stays whole until the new one is. A device or a pipe is written to as it is.
fn save(path: &Path, json: &str) -> std::io::Result<()> {
    if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return std::fs::write(path, json);
    }
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
    file.write_all(json.as_bytes())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}
