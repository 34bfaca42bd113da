//! The command line: the controller itself, and one file for each command.
//!
//! A command is a module with a `clap::Args` struct named `Args` and
//! `fn run(args: Args, access: &Access) -> anyhow::Result<Answer>`.

mod abort;
mod access;
mod approve;
mod capture;
mod check;
mod completions;
mod confirm;
mod controller;
mod history;
mod job_pods;
mod live_plan;
mod logs;
mod modules;
mod node;
mod node_request;
mod nodes;
mod notify;
mod output;
mod pause;
mod pause_all;
mod policy;
mod release;
mod rerun;
mod resume;
mod retry;
mod sign;
mod simulate;
mod skip;
mod status;
mod unlabelled;
mod wait;
mod when;
mod why;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub use access::{Access, block_on};
pub use modules::loader;
pub use output::{Output, print};

macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident => $module:ident,)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($(#[$attribute])* $variant($module::Args),)*
        }

        impl Command {
            fn run(self, access: &Access) -> anyhow::Result<Answer> {
                match self {
                    $(Self::$variant(args) => $module::run(args, access),)*
                }
            }
        }
    };
}

// In the order of `--help`, which takes each summary from the comment on the command's `Args`.
commands! {
    Status => status,
    Why => why,
    Logs => logs,
    Nodes => nodes,
    History => history,
    Wait => wait,
    Pause => pause,
    Abort => abort,
    Resume => resume,
    Rerun => rerun,
    Retry => retry,
    Skip => skip,
    Release => release,
    Approve => approve,
    Check => check,
    Simulate => simulate,
    Capture => capture,
    Policy => policy,
    Notify => notify,
    Completions => completions,
}

/// Upgrades Kubernetes nodes as Plans ask and as policies allow.
///
/// With no command, usher is the controller.
#[derive(Parser)]
#[command(
    name = "usher",
    version,
    after_help = "Exit codes: 0 good, 1 bad news or a request that has yet to take effect, 2 bad input."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    controller: controller::Args,
    #[command(flatten)]
    access: Access,
}

/// A command's result, which sets the exit code. A command that cannot tell returns an error, and exits with 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Good,
    BadNews,
}

impl Answer {
    pub fn good_if(good: bool) -> Self {
        if good { Self::Good } else { Self::BadNews }
    }
}

/// The command line as clap has it, from which the manual is generated.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    // usher runs this itself, so it is in neither the help nor the completions.
    if std::env::args_os().skip(1).eq([crate::policy::COMPILE_COMMAND]) {
        return crate::policy::compile_main();
    }
    // So do its Jobs with this one.
    if std::env::args_os().nth(1).is_some_and(|command| command == "node") {
        return node::main();
    }
    let mut definition = definition();
    if is_kubectl_plugin() {
        definition = definition.bin_name("kubectl usher").subcommand_required(true).arg_required_else_help(true);
    }
    let cli = Cli::from_arg_matches(&definition.get_matches()).unwrap_or_else(|error| error.exit());
    let answer = match cli.command {
        Some(command) => command.run(&cli.access),
        None => controller::run(cli.controller, &cli.access),
    };
    match answer {
        Ok(Answer::Good) => ExitCode::SUCCESS,
        Ok(Answer::BadNews) => ExitCode::from(1),
        Err(error) => {
            let style = anstyle::AnsiColor::Red.on_default().bold();
            anstream::eprintln!("{style}error:{style:#} {error:#}");
            ExitCode::from(2)
        }
    }
}

/// kubectl runs a plugin under the name `kubectl-usher`.
fn is_kubectl_plugin() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-usher")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_cluster_can_be_named_before_or_after_the_command() {
        for line in ["usher -n ops completions bash", "usher completions bash -n ops"] {
            assert_eq!(Cli::parse_from(line.split(' ')).access.namespace.as_deref(), Some("ops"));
        }
    }
}
