//! `usher policy`: write, try and install policies.

mod build;
mod flags;
mod from_registry;
mod inspect;
mod install;
mod installed;
mod list;
mod local;
mod new;
mod push;
mod rbac;
mod remove;
mod sdk_copy;
mod test;
mod update;

use super::{Access, Answer};
use crate::report::table::{self, Align};

/// Write, test and install policies.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    New(new::Args),
    Build(build::Args),
    Test(test::Args),
    Update(update::Args),
    Push(push::Args),
    Install(Box<install::Args>),
    List(list::Args),
    Inspect(inspect::Args),
    Remove(remove::Args),
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    match args.command {
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Test(args) => test::run(args),
        Command::Update(args) => update::run(args),
        Command::Push(args) => push::run(args),
        Command::Install(args) => install::run(*args, access),
        Command::List(args) => list::run(args, access),
        Command::Inspect(args) => inspect::run(args, access),
        Command::Remove(args) => remove::run(args, access),
    }
}

fn warn(message: impl std::fmt::Display) {
    let style = anstyle::AnsiColor::Yellow.on_default().bold();
    anstream::eprintln!("{style}warning:{style:#} {message}");
}

fn table<const N: usize>(rows: &[[String; N]]) -> String {
    table::lines(rows, Align::Left).into_iter().map(|line| line + "\n").collect()
}
