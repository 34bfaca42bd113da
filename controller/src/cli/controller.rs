//! usher with no command: the controller, with the flags and variables of system-upgrade-controller.

use super::{Access, Answer};

#[derive(clap::Args)]
#[command(next_help_heading = "Controller")]
pub struct Args {
    /// The controller's name, which its Jobs, Lease and ledger carry
    #[arg(long, env = "SYSTEM_UPGRADE_CONTROLLER_NAME")]
    name: Option<String>,
}

pub fn run(args: Args, _: &Access) -> anyhow::Result<Answer> {
    anyhow::bail!("the controller {:?} cannot run yet", args.name.unwrap_or_default())
}
