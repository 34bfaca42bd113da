//! `usher policy remove`.

use anyhow::bail;
use serde_json::json;

use super::{installed, warn};
use crate::cli::{Access, Answer, Output, block_on};
use crate::cluster::Kind;
use crate::plan::names;
use crate::policy::STANDARD;

/// Take a policy out of the cluster. The Plans that it holds go on.
#[derive(clap::Args)]
pub struct Args {
    /// As `usher policy list` shows it
    name: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { name, output }: Args, access: &Access) -> anyhow::Result<Answer> {
    block_on(async {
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
        Ok(())
    })?;
    output.print(&json!({"name": name, "removed": true}), || format!("{name} is removed."))?;
    Ok(Answer::Good)
}
