//! `usher policy install`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::IgnoredAny;
use serde_json::json;

use super::flags::Flags;
use super::installed::{self, Installed, State};
use super::local::{self, Code, Local};
use super::{from_registry, rbac, warn};
use crate::cli::sign::signature;
use crate::cli::{Access, Answer, Output, block_on};
use crate::cluster::{Home, Kind, Liveness};
use crate::facts::Text;
use crate::history::DATA_FIELD;
use crate::plan::names::{POLICY_LABEL, SIGNATURE, is_dns_subdomain};
use crate::plan::{format_duration, parse_duration};
use crate::policy::limits::size;
use crate::policy::{Loaded, MODULE_KEY, Source};

const USUAL_NAMESPACE: &str = "system-upgrade";
const CONFIG_MAP_BYTES: usize = 1 << 20;
/// The largest policy that `kubectl apply` takes. It keeps a base64 copy in an annotation of limited size.
const APPLY_BYTES: usize = 190 << 10;
const POLL: Duration = Duration::from_millis(200);

/// Check a policy, put it in the cluster, and wait until the controller has loaded it.
///
/// A policy of the same name is replaced as a whole.
#[derive(clap::Args)]
pub struct Args {
    /// A stock policy's name, a module's file, the folder of a crate that has been built, or oci://REGISTRY/REPOSITORY with
    /// a digest or a tag
    #[arg(value_name = "MODULE-OR-STOCK-NAME")]
    policy: PathBuf,
    /// The name of its ConfigMap [default: the policy's own]
    #[arg(long)]
    name: Option<String>,
    /// Print the ConfigMap, and touch no cluster
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the controller; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    timeout: jiff::SignedDuration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    rbac: rbac::Flags,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let only_prints = args.dry_run || args.rbac.rbac;
    let (source, loaded) = checked(&args, (!only_prints).then_some(access))?;
    let bytes = source.data.values().map(String::len).chain(source.binary_data.values().map(Vec::len)).sum();
    if bytes > CONFIG_MAP_BYTES {
        bail!("compressed, it is still over the {} of a ConfigMap: drop some dependencies", size(CONFIG_MAP_BYTES));
    }
    if only_prints {
        let namespace = access.checked_namespace()?.unwrap_or(USUAL_NAMESPACE);
        let mut objects = Vec::from_iter(args.dry_run.then(|| json!(source.to_config_map(Some(namespace)))));
        if args.dry_run && bytes > APPLY_BYTES {
            warn(format!("at {} it is too large for a plain `kubectl apply`: add --server-side", size(bytes)));
        }
        if args.rbac.rbac {
            objects.extend(args.rbac.objects(&loaded, namespace)?);
        }
        let yaml = objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n");
        let json = if args.rbac.rbac {
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        } else {
            objects.remove(0)
        };
        args.output.print(&json, || yaml)?;
        return Ok(Answer::Good);
    }

    let (namespace, policy, liveness) = block_on(async {
        let home = access.home().await?;
        store(&home, &source).await?;
        let mut policy = once_loaded(&home, &source, &loaded, args.timeout.try_into().unwrap_or_default()).await?;
        let matters = args.timeout.is_positive() || policy.state == State::Loaded;
        let liveness = if matters { Liveness::of(&home).await } else { Liveness::Unknown };
        // The word of a controller that has since died.
        if liveness.problem().is_some() && policy.state == State::Loaded {
            policy.state = State::Pending;
        }
        Ok((home.namespace, policy, liveness))
    })?;
    let (name, waits) = (&source.name, args.timeout.is_positive());
    args.output.print(&policy, || match policy.state {
        State::Loaded if policy.plans.is_empty() => format!("{name} is loaded in {namespace}. It selects no Plan yet."),
        State::Loaded => format!("{name} is loaded in {namespace}, for the Plans: {}", policy.plans.join(", ")),
        State::Broken => format!("{name} is installed and broken: {}", policy.cause.as_deref().unwrap_or_default()),
        State::Pending if !waits => {
            format!("{name} is installed in {namespace}. It is not in force until it is loaded.")
        }
        State::Pending => format!(
            "{name} is installed in {namespace}, but no controller loaded it within {}: {}.",
            format_duration(args.timeout),
            liveness.problem().unwrap_or("look at the controller's pod and its log")
        ),
    })?;
    Ok(Answer::good_if(policy.state == State::Loaded || (policy.state == State::Pending && !waits)))
}

/// Loads the policy locally, as the controller will, and returns it if that works. `cluster` is where it will go.
fn checked(args: &Args, cluster: Option<&Access>) -> anyhow::Result<(Source, Loaded)> {
    let cannot = |fault: Option<&Text>| {
        format!("{} is not installed: {}", args.policy.display(), fault.map_or("", |fault| fault))
    };
    let remote = local::reference(&args.policy)?.map(|reference| from_registry::pull(reference, &args.flags, cluster));
    let (local, remote) = match remote.transpose()? {
        Some((local, remote)) => (local, Some(remote)),
        None => (Local::find(&args.policy)?.ok_or_else(|| local::not_found(&args.policy))?, None),
    };
    let loader = local::loader()?;
    let bare = loader.load(&local.bare());
    let description = bare.description().with_context(|| cannot(bare.fault()))?;
    let name = args.name.clone().unwrap_or_else(|| match &local.code {
        Code::Stock(name) => name.clone(),
        Code::Module(_) => file_name(&args.policy).unwrap_or(&description.name).to_lowercase().replace('_', "-"),
    });
    if !is_dns_subdomain(&name) {
        bail!("a policy cannot be called {name:?}: give --name, with lower-case letters, digits and '-'");
    }
    let source = match &remote {
        Some(remote) => Source::stock(&*name, remote.manifest(&args.flags, &description.schema, cluster.is_some())?),
        None => local.source(&name, &args.flags.manifest(&local, &description.schema)?),
    };
    let loaded = loader.load(&remote.iter().fold(source.clone(), |source, remote| source.with_pulled(&remote.pulled)));
    match loaded.fault() {
        None => Ok((source, loaded)),
        fault => bail!(cannot(fault)),
    }
}

/// The name of a module's file, if that says more than `policy.wasm`.
fn file_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let stem = Some(name.trim_end_matches(".gz")).filter(|name| *name != MODULE_KEY)?.strip_suffix(".wasm")?;
    Some(stem.strip_prefix("usher_policy_").unwrap_or(stem))
}

/// Writes the policy's ConfigMap, keeping the labels and annotations that others have put on it.
async fn store(home: &Home, source: &Source) -> anyhow::Result<()> {
    if home.reserved_names().iter().any(|own| **own == *source.name) {
        bail!("the controller keeps the name {} for itself: give another --name", source.name);
    }
    let config_maps = home.own(Kind::CONFIG_MAPS);
    let mut wanted = source.to_config_map(Some(&home.namespace));
    let signature = signature(home, &[(DATA_FIELD, Some(&source.digest()))]).await.map(|it| (SIGNATURE.to_owned(), it));
    let Some(known) = home.api.get::<ConfigMap>(&config_maps, &source.name).await? else {
        wanted.metadata.annotations.get_or_insert_default().extend(signature);
        return match home.api.create::<IgnoredAny>(&config_maps, &wanted).await {
            Err(error) if error.is_not_found() => bail!("{error}: give the controller's namespace with -n"),
            created => Ok(created.map(drop)?),
        };
    };
    wanted.metadata = known.metadata;
    wanted.metadata.annotations.get_or_insert_default().extend(signature);
    if wanted.metadata.labels.get_or_insert_default().insert(POLICY_LABEL.into(), source.label.clone()).is_none() {
        bail!("the ConfigMap {} in {} is not a policy, and is left alone: give --name", source.name, home.namespace);
    }
    home.api.replace::<IgnoredAny>(&config_maps, &source.name, &wanted).await?;
    Ok(())
}

async fn once_loaded(home: &Home, source: &Source, loaded: &Loaded, timeout: Duration) -> anyhow::Result<Installed> {
    let began = Instant::now();
    loop {
        let statuses = installed::statuses(home).await?;
        let mut policy = Installed::new(source, &statuses, &[]);
        // The controller first loads its copy of a tag, and only then learns that the tag has moved.
        let is_ours = |digest: &String| loaded.module_digest().is_some_and(|ours| **ours == **digest);
        if loaded.manifest().module.is_some() && !policy.digest.iter().all(is_ours) {
            policy.state = State::Pending;
        }
        if policy.state != State::Pending || began.elapsed() >= timeout {
            let plans = installed::plans(home).await?;
            return Ok(Installed { state: policy.state, ..Installed::new(source, &statuses, &plans) });
        }
        tokio::time::sleep(POLL).await;
    }
}
