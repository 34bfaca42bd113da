//! `usher completions`.

use clap::CommandFactory;

use super::{Access, Answer, Cli, print};

/// Print the script that completes usher's commands in a shell.
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, _: &Access) -> anyhow::Result<Answer> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "usher", &mut script);
    print(String::from_utf8_lossy(&script))?;
    Ok(Answer::Good)
}
