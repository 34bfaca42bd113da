//! `usher policy push`.

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use serde_json::json;

use super::build;
use super::local::{self, Code, Local};
use crate::cli::{Answer, Output, block_on};
use crate::fetch::registry::{self, Login};
use crate::policy::pulled::pack_for_copy;
use crate::policy::{Reference, unpack};

/// Check a module, publish it in a registry, and print its reference by digest.
///
/// It uses the login that `docker login` has saved. The module's policy.yaml is not published.
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// A module's file, or the folder of a crate that has been built
    #[arg(value_name = "MODULE", default_value = ".")]
    module: PathBuf,
    /// oci://REGISTRY/REPOSITORY:TAG
    reference: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let to: Reference = args.reference.parse().map_err(|why| anyhow!("the reference is malformed: {why}"))?;
    if to.digest.is_some() {
        bail!("a digest follows from the module: push to a tag alone");
    }
    let local = Local::find(&args.module)?.ok_or_else(|| anyhow!("there is no file {}", args.module.display()))?;
    let Code::Module(module) = &local.code else {
        bail!(
            "{0} is a stock policy, which usher has built in; for a folder of that name, write ./{0}",
            args.module.display()
        );
    };
    let Some((loaded, _)) = build::tried(&local, &local::loader()?, &args.module) else { return Ok(Answer::BadNews) };
    let module =
        unpack(module).and_then(|module| pack_for_copy(&module).map(|_| module)).map_err(|why| anyhow!(why))?;
    let login = Login::of_user(&to).map_err(|why| anyhow!(why))?;
    let digest = block_on(async {
        registry::push(&module, &to, login.as_ref()).await.map_err(|failure| anyhow!(failure.about(&to, "push")))
    })?;
    let pinned = Reference { tag: None, digest: Some(digest.clone()), ..to }.to_string();
    let json = json!({"reference": pinned, "digest": digest, "moduleDigest": loaded.module_digest()});
    args.output.print(&json, || &pinned)?;
    Ok(Answer::Good)
}
