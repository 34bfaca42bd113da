//! `usher node`: what usher's own Jobs run on a node. It needs no shell there, and no cluster.
//!
//! A Job may pull a newer image than the controller's, so these commands and their exit codes must not change.

mod host;
mod init;
mod reboot;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;

use self::host::Host;
use crate::plan::{ProbeSpec, names};

/// What usher's own Jobs run on a node.
#[derive(Parser)]
#[command(bin_name = "usher node")]
enum Command {
    /// Exit with 0 if the node has a file, and with 10 if it has not
    ProbeFile { path: PathBuf },
    /// Exit with 0 once usher lets the pod go on
    Wait,
    /// Exit with 0 if `reboot` would work here, and do nothing
    CanReboot,
    /// Ask the node's init for a clean reboot
    Reboot {
        /// Do nothing if the node has another
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        boot_id: String,
    },
}

pub fn main() -> ExitCode {
    let host = Host::at(Path::new(names::HOST_VOLUME.1));
    let result = match Command::parse_from(std::env::args_os().skip(1)) {
        Command::ProbeFile { path } => probe_file(&host, &path),
        Command::Wait => wait(&Path::new(names::POD_INFO_VOLUME.1).join("annotations")),
        Command::CanReboot => reboot::check_pod(Path::new("/"), &host).and_then(|()| init::Init::of(&host)).map(|_| 0),
        Command::Reboot { boot_id } => reboot::run(&host, &boot_id).map(|()| 0),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        // The Plan's status shows what is written here. Only a pod has the file.
        let last_words = std::fs::OpenOptions::new().write(true).open("/dev/termination-log");
        let _ = last_words.and_then(|mut file| write!(file, "{error:#}"));
        2
    }))
}

fn probe_file(host: &Host, path: &Path) -> anyhow::Result<u8> {
    let found = host.find(path).with_context(|| format!("cannot look for {} on the node", path.display()))?;
    println!("{} {}", path.display(), if found.is_some() { "exists" } else { "does not exist" });
    Ok(if found.is_some() { 0 } else { ProbeSpec::FILE_IS_ABSENT })
}

/// Does what the shell does in the hold of any other pod.
fn wait(annotations: &Path) -> anyhow::Result<u8> {
    let key = format!("{}=", names::START);
    loop {
        let all = std::fs::read_to_string(annotations).context("cannot read the pod's annotations")?;
        match all.lines().find_map(|line| line.strip_prefix(&key)) {
            Some("\"true\"") => return Ok(0),
            Some("\"\"") => return Ok(names::TAKEN_BACK.try_into()?),
            _ => std::thread::sleep(std::time::Duration::from_millis(200)),
        }
    }
}
