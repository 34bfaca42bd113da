//! `usher policy list`.

use serde_json::json;

use super::installed::{self, Installed, State};
use super::table;
use crate::cli::{Access, Answer, Output, block_on, unlabelled};
use crate::report::text::few_names;

/// List the cluster's policies in the order of asking, and whether each is loaded.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let policies = block_on(async {
        let home = access.home().await?;
        unlabelled::policies(&home).await?.iter().for_each(|problem| anstream::eprintln!("warning: {problem}"));
        installed::all(&home).await
    })?;
    args.output.print(&json!({"policies": policies}), || text(&policies))?;
    Ok(Answer::good_if(policies.iter().all(|policy| policy.state != State::Broken)))
}

fn text(policies: &[Installed]) -> String {
    let row = |policy: &Installed| {
        [
            policy.name.to_string(),
            policy.state.name().to_owned(),
            policy.mode.name().to_owned(),
            policy.stock.clone().unwrap_or_else(|| "-".into()),
            policy.digest.as_deref().map_or("-".into(), |digest| digest.chars().take(12).collect()),
            if policy.plans.is_empty() { "-".into() } else { few_names(&policy.plans, policy.plans.len()) },
        ]
    };
    let head = ["NAME", "STATE", "MODE", "STOCK", "DIGEST", "PLANS"].map(String::from);
    let mut text = table(&Vec::from_iter([head].into_iter().chain(policies.iter().map(row))));
    text.extend(policies.iter().filter_map(|policy| Some(format!("\n{}: {}", policy.name, policy.cause.as_ref()?))));
    for policy in policies.iter().filter(|policy| policy.cause.is_none()) {
        text.extend(
            policy.warning.iter().map(|why| format!("\n{} goes on with the cluster's copy: {why}", policy.name)),
        );
    }
    if policies.iter().any(|policy| policy.state == State::Pending) {
        text +=
            "\nA policy is pending until the controller has loaded it. If that lasts, see whether usher is running.";
    }
    text
}
