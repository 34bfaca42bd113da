//! `usher policy new`.

use std::path::PathBuf;

use anyhow::bail;

use super::sdk_copy;
use crate::cli::{Answer, print};
use crate::plan::names::is_dns_label;
use crate::policy::{MANIFEST_KEY, STANDARD};

const TEMPLATE: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("README.md", include_str!("template/README.md.in")),
    (MANIFEST_KEY, include_str!("template/policy.yaml")),
    ("src/lib.rs", include_str!("template/lib.rs.in")),
    ("scenarios/racks.yaml", include_str!("template/scenario.yaml")),
    (".gitignore", "/target\n/policy.wasm\n"),
];

/// Make a crate with a working policy, a test and a scenario.
#[derive(clap::Args)]
pub struct Args {
    /// The folder to make
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The policy's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(Args { folder, name }: Args) -> anyhow::Result<Answer> {
    let name = name.unwrap_or_else(|| {
        let whole = folder.canonicalize().unwrap_or_else(|_| folder.clone());
        whole.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace(['_', ' ', '.'], "-")
    });
    if !is_dns_label(&name) || name == STANDARD {
        bail!("a policy cannot be called {name:?}: give --name, with lower-case letters, digits and '-'");
    }
    let own = TEMPLATE.map(|(path, text)| (folder.join(path), text.replace("@NAME@", &name)));
    let files = Vec::from_iter(own.into_iter().chain(sdk_copy::files(&folder.join(sdk_copy::FOLDER))));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!("{} exists already, so nothing was written: choose another folder", path.display());
    }
    sdk_copy::write(files)?;
    let folder = folder.display();
    print(format!(
        "Made the policy {name} in {folder}. Its rule is in src/lib.rs. To try it there: usher policy test"
    ))?;
    Ok(Answer::Good)
}
