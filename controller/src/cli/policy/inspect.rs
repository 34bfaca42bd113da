//! `usher policy inspect`.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::Serialize;
use serde_json::{Map, Value};

use super::local::{self, Code, Local};
use super::{installed, table};
use crate::cli::{Access, Answer, Output, block_on};
use crate::facts::{Text, clip};
use crate::plan::names::is_dns_subdomain;
use crate::policy::{Description, Loaded, Mode, STANDARD, Setting, Source};

/// Show a policy's hooks and settings.
#[derive(clap::Args)]
pub struct Args {
    /// A stock policy's name, a module's file or oci:// reference, a built crate's folder, or the name of an installed policy
    policy: PathBuf,
    /// Look in the cluster, though a stock policy or a file has the same name
    #[arg(long)]
    installed: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Inspection<'a> {
    #[serde(flatten)]
    description: &'a Description,
    digest: Option<&'a Text>,
    settings: Vec<Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    installed: Option<AsInstalled<'a>>,
}

#[derive(Serialize)]
struct AsInstalled<'a> {
    name: &'a str,
    /// Where in a registry its module is.
    module: Option<String>,
    selects: String,
    mode: Mode,
    priority: i32,
    replaces: &'a [Text],
    reads: Vec<String>,
    config: &'a Map<String, Value>,
    /// Why it does not load.
    cause: Option<&'a Text>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let loader = local::loader()?;
    let local = if args.installed { None } else { Local::find(&args.policy)? };
    let loaded = match &local {
        Some(Local { code: Code::Stock(name), .. }) if name == STANDARD => loader.standard(),
        Some(local) => loader.load(&local.bare()),
        None => loader.load(&from_cluster(&args.policy, access)?),
    };
    let Some(description) = loaded.description() else {
        bail!("{} does not load: {}", args.policy.display(), loaded.fault().map_or("", |fault| fault));
    };
    let installed = local.is_none().then(|| AsInstalled::new(&loaded));
    let inspection =
        Inspection { description, digest: loaded.module_digest(), settings: description.settings(), installed };
    args.output.print(&inspection, || inspection.text())?;
    Ok(Answer::good_if(inspection.installed.is_none_or(|installed| installed.cause.is_none())))
}

fn from_cluster(word: &Path, access: &Access) -> anyhow::Result<Source> {
    let is_name = |name: &&str| is_dns_subdomain(name) && !name.contains(".wasm");
    let name = word.to_str().filter(is_name).ok_or_else(|| local::not_found(word))?;
    block_on(async {
        let home = access
            .home()
            .await
            .map_err(|_| anyhow!("{} (no cluster answers, to ask for an installed one)", local::not_found(word)))?;
        match installed::config_map(&home, name).await? {
            Some(config_map) => {
                let source = Source::from_config_map(&config_map).context("it is turned off by its label")?;
                Ok(crate::cluster::with_module_copy(&home, source).await?)
            }
            None => Err(installed::not_found(&home, name).await),
        }
    })
}

impl<'a> AsInstalled<'a> {
    fn new(loaded: &'a Loaded) -> Self {
        let manifest = loaded.manifest();
        Self {
            name: loaded.name(),
            module: manifest.module.as_ref().map(|module| module.reference.to_string()),
            selects: manifest.selection.to_string(),
            mode: manifest.mode,
            priority: manifest.priority,
            replaces: &manifest.replaces,
            reads: loaded.facts().map(Into::into).chain(loaded.reads().iter().map(ToString::to_string)).collect(),
            config: &manifest.config,
            cause: loaded.fault(),
        }
    }
}

impl Inspection<'_> {
    fn text(&self) -> String {
        let Description { name, version, description, hooks, .. } = self.description;
        let mut facts = vec![
            ("Hooks", Vec::from_iter(hooks.iter().map(|hook| hook.name())).join(", ")),
            ("Digest", self.digest.map(ToString::to_string).unwrap_or_default()),
        ];
        if let Some(installed) = &self.installed {
            facts.extend([
                ("Installed as", installed.name.to_owned()),
                ("Module", installed.module.clone().unwrap_or_default()),
                ("Plans", installed.selects.clone()),
                ("Mode", installed.mode.name().to_owned()),
                ("Priority", installed.priority.to_string()),
                ("Replaces", installed.replaces.join(", ")),
                ("Config", Value::Object(installed.config.clone()).to_string()),
                ("Broken", installed.cause.map(ToString::to_string).unwrap_or_default()),
            ]);
            facts.extend(installed.reads.iter().map(|read| ("Reads", read.clone())));
        }
        let facts = facts.iter().filter(|(_, value)| !value.is_empty());
        let facts = table(&Vec::from_iter(facts.map(|(label, value)| [format!("{label}:"), clip(value, 4096)])));
        let setting = |setting: &Setting| {
            let default = setting.default.as_ref().map(|default| format!("; default {default}"));
            let need = if setting.required { "; required".to_owned() } else { default.unwrap_or_default() };
            format!("\n  {} ({}{need})\n      {}", setting.key, setting.kind, setting.description).trim_end().to_owned()
        };
        let settings = if self.settings.is_empty() {
            " none".into()
        } else {
            self.settings.iter().map(setting).collect::<String>()
        };
        format!("{name} {version}\n{description}\n\n{facts}\nSettings:{settings}")
    }
}
