//! `usher notify`.

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde_json::json;

use super::{Access, Answer, Output, block_on};
use crate::cluster::{Home, Kind, read_notifier_states, send_notice};
use crate::facts::{Timestamp, clip};
use crate::notify::{Notice, Notifier};
use crate::plan::names::NOTIFY_LABEL;
use crate::report::table::{self, Align};
use crate::report::text;

/// List the notifiers, or try one.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show when each notifier last sent a message, and why one cannot
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Send a test message from this machine
    Test {
        /// The notifier's ConfigMap
        name: String,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    format: Option<&'static str>,
    /// `ready`, `failing`, `broken`, or `pending` until a controller has seen it.
    state: &'static str,
    last_sent: Option<Timestamp>,
    error: Option<String>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    block_on(async {
        let home = access.home().await?;
        let maps: Vec<ConfigMap> = home.api.list(&home.own(Kind::CONFIG_MAPS).labelled(NOTIFY_LABEL)).await?;
        let all = Vec::from_iter(maps.iter().filter_map(|map| map.metadata.name.clone().zip(Notifier::read(map))));
        match args.command {
            Command::List { output } => list(&home, all, output).await,
            Command::Test { name, output } => test(&home, &all, &name, output).await,
        }
    })
}

async fn list(home: &Home, all: Vec<(String, Result<Notifier, String>)>, output: Output) -> anyhow::Result<Answer> {
    let mut states = read_notifier_states(home).await?;
    let listed = |(name, read): (String, Result<Notifier, String>)| {
        let known = states.remove(&*name);
        let (state, error) = match (&read, &known) {
            (Err(fault), _) => ("broken", Some(fault.clone())),
            (_, None) => ("pending", None),
            (_, Some(known)) => (if known.error.is_some() { "failing" } else { "ready" }, known.error.clone()),
        };
        Listed {
            name,
            format: read.ok().map(|it| it.format.into()),
            state,
            last_sent: known.and_then(|it| it.last_sent),
            error,
        }
    };
    let all = Vec::from_iter(all.into_iter().map(listed));
    let row = |it: &Listed| {
        let last_sent = it.last_sent.map_or("-".to_owned(), |at| format!("{at:.0}"));
        let error = clip(it.error.as_deref().unwrap_or("-"), 600);
        [it.name.clone(), it.format.unwrap_or("-").to_owned(), it.state.to_owned(), last_sent, error]
    };
    let head = ["NAME", "FORMAT", "STATE", "LAST SENT", "ERROR"].map(String::from);
    output.print(&json!({"notifiers": all}), || match &all[..] {
        [] => format!("No ConfigMap in {} has the label {NOTIFY_LABEL}=true.", home.namespace),
        all => table::lines(&Vec::from_iter([head].into_iter().chain(all.iter().map(row))), Align::Left).join("\n"),
    })?;
    Ok(Answer::good_if(all.iter().all(|it| it.error.is_none())))
}

async fn test(
    home: &Home,
    all: &[(String, Result<Notifier, String>)],
    name: &str,
    output: Output,
) -> anyhow::Result<Answer> {
    let (_, read) = all.iter().find(|(known, _)| known == name).with_context(|| {
        let known = Vec::from_iter(all.iter().map(|(name, _)| name));
        let hint =
            if all.is_empty() { String::new() } else { format!("; there is {}", text::names(&known, known.len())) };
        format!("no ConfigMap {:?} in {} has the label {NOTIFY_LABEL}=true{hint}", clip(name, 253), home.namespace)
    })?;
    let notifier = read.as_ref().map_err(|fault| anyhow!("{name} is broken: {fault}"))?;
    let error = send_notice(home, notifier, &Notice::test(name, Timestamp::now())).await.err().map(|(why, _)| why);
    output.print(&json!({"name": name, "sent": error.is_none(), "error": error}), || match &error {
        None => format!("{name} has sent a test message."),
        Some(why) => format!("{name} cannot send: {why}"),
    })?;
    Ok(Answer::good_if(error.is_none()))
}
