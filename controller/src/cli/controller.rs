//! usher with no command: the controller, with the flags and variables of system-upgrade-controller.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::access::given;
use super::{Access, Answer, block_on};
use crate::cluster::{Controller, Home, LeaseTimes, OwnImageSource, serve_http};
use crate::fetch::channel::Schedule;
use crate::job::Settings;
use crate::plan::names;
use crate::policy::{Compiler, Loader, STACK_BYTES};
use crate::report::Metrics;

#[derive(clap::Args)]
#[command(next_help_heading = "Controller")]
pub struct Args {
    /// The controller's name, which it requires. It labels the Jobs, and names the Lease and the ConfigMaps `NAME-ledger` and `NAME-policies`
    #[arg(long, env = "SYSTEM_UPGRADE_CONTROLLER_NAME")]
    name: Option<String>,
    /// The node that it runs on, for Events [default: the host name]
    #[arg(long, env = "SYSTEM_UPGRADE_CONTROLLER_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// Act only while holding the Lease. Without it, the Lease `NAME-heartbeat` tells `usher status` that the controller is alive
    #[arg(long, env = "SYSTEM_UPGRADE_CONTROLLER_LEADER_ELECT", value_name = "BOOL", value_parser = switch)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: Option<bool>,
    /// Serve /healthz, /readyz, /metrics and /channels here, as in :8080 or 127.0.0.1:8080
    #[arg(long, env = "SYSTEM_UPGRADE_CONTROLLER_HTTP_ADDRESS", value_name = "ADDRESS")]
    http_address: Option<String>,
    /// Log every pass and every action
    #[arg(long, env = "SYSTEM_UPGRADE_CONTROLLER_DEBUG", value_name = "BOOL", value_parser = switch)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    debug: Option<bool>,
    /// The format of the log
    #[arg(
        long,
        env = "SYSTEM_UPGRADE_CONTROLLER_LOG_FORMAT",
        value_enum,
        default_value = "text",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
    /// Has no effect. It is accepted so that system-upgrade-controller's manifests work
    #[arg(long, hide = true)]
    threads: Option<String>,
    /// Has no effect, like --threads
    #[arg(long, hide = true)]
    service_account: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let (Some(name), Some(namespace)) = (given(&args.name), access.checked_namespace()?) else {
        bail!("the controller needs --name and --namespace; for the commands, see `usher --help`");
    };
    if !names::is_dns_subdomain(name) || !names::is_label_value(name) {
        bail!("--name {name:?} cannot name a Lease and a label: use up to 63 lower-case letters, digits, '-' and '.'");
    }
    start_logging(args.log_format, args.debug == Some(true));
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    give_freed_memory_back();
    // Policies need a known stack size, and the main thread's depends on the system. So run on a thread of our own.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("controller".to_owned()).stack_size(2 * STACK_BYTES);
        let running = thread.spawn_scoped(scope, || block_on(control(&args, access, name, namespace)))?;
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok(Answer::Good)
}

async fn control(args: &Args, access: &Access, name: &str, namespace: &str) -> anyhow::Result<()> {
    let variable = |name: &str| std::env::var(name).ok();
    let pod = host_name();
    let host = given(&args.node_name).unwrap_or(&pod).to_owned();
    let controller = Controller {
        settings: Settings::new(name, namespace).with_variables(variable)?,
        own_image: OwnImageSource::from_variables(variable, &pod),
        schedule: Schedule::from_variables(variable).map_err(|fault| anyhow!(fault))?,
        lease_times: LeaseTimes::from_variables(variable).map_err(|fault| anyhow!(fault))?,
        home: Home { api: access.api().await?, namespace: namespace.to_owned(), name: name.to_owned() },
        loader: Arc::new(Loader::new(Compiler::Child(
            std::env::current_exe().context("cannot find usher's own binary")?,
        ))?),
        metrics: Metrics::default(),
        candidate: (args.leader_elect == Some(true)).then(|| format!("{pod}_{host}")),
        host,
    };
    if let Some(address) = given(&args.http_address) {
        let serving = serve_http(address, controller.home.clone(), controller.metrics.clone()).await;
        serving.with_context(|| format!("cannot listen on --http-address {address:?}"))?;
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), name, namespace, "usher has started");
    controller.run().await
}

/// glibc would keep an arena for each thread that loads a policy, and the largest buffer that each has freed.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn give_freed_memory_back() {
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer, and no other thread has been started.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Libraries log nothing, even with `--debug`: they may print requests, and those may hold Secrets.
fn start_logging(format: LogFormat, debug: bool) {
    let own = if debug { Level::DEBUG } else { Level::INFO };
    let log = tracing_subscriber::registry().with(Targets::new().with_target("usher", own));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
    }
}

/// Parses a boolean as Go does. An empty value is false.
fn switch(value: &str) -> Result<bool, String> {
    match value.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "" | "0" | "f" | "false" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

fn host_name() -> String {
    let known = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    known.unwrap_or_default().trim().to_owned()
}
