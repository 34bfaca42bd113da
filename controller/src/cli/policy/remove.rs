//! `usher policy remove`.

use anyhow::bail;
use serde_json::json;

use super::{installed, warn};
use crate::cli::confirm::{Seen, confirm};
use crate::cli::{Access, Answer, Output, block_on};
use crate::cluster::Kind;
use crate::plan::names;
use crate::policy::{STANDARD, shown_name};

/// Take a policy out of the cluster. The Plans that it holds go on.
#[derive(clap::Args)]
pub struct Args {
    /// As `usher policy list` shows it
    name: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { name, output }: Args, access: &Access) -> anyhow::Result<Answer> {
    let doubt = block_on(async {
        let home = access.home().await?;
        let Some(config_map) = installed::config_map(&home, &name).await? else {
            if name == STANDARD {
                bail!("{STANDARD} is built in; a policy can take over its parts with `replaces`");
            }
            return Err(installed::not_found(&home, &name).await);
        };
        let plans = installed::plans(&home).await?;
        let options = json!({"preconditions": {"uid": config_map.metadata.uid}});
        home.api.delete(&home.own(Kind::CONFIG_MAPS), &name, &options).await?;
        for plan in plans.iter().filter(|plan| plan.annotations.lists(names::REQUIRES, &name)) {
            warn(format!("the Plan {} requires {name}, and will start no node without it", plan.name));
        }
        let is_dropped = async || {
            Ok(Seen::effect_if(installed::statuses(&home).await?.get(&shown_name(&name.as_str().into())).is_none()))
        };
        Ok(confirm(&home, is_dropped).await)
    })?;
    output.print(&json!({"name": name, "removed": true, "confirmed": doubt.is_none()}), || match &doubt {
        None => format!("{name} is removed."),
        Some(why) => format!("The ConfigMap {name} is deleted, but no controller has dropped the policy: {why}."),
    })?;
    Ok(Answer::good_if(doubt.is_none()))
}
