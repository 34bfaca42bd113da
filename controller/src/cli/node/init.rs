//! Tells which init a node has, and so which signal asks it for a clean reboot.
//!
//! The signal that reboots one halts another, so an init that is not known gets none.

use std::path::Path;

use anyhow::{Context, bail};

use super::host::Host;

const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Init {
    pub name: &'static str,
    pub reboot_signal: i32,
}

impl Init {
    pub fn of(host: &Host) -> anyhow::Result<Self> {
        let known = |name, reboot_signal| Ok(Self { name, reboot_signal });
        if host.find(Path::new("/run/systemd/system"))?.is_some() {
            // It takes SIGRTMIN+5 of its own C library. With musl, glibc's number would switch the node off.
            let is_on_musl = host.read("/proc/1/maps")?.is_some_and(|maps| maps.contains("ld-musl"));
            return known("systemd", if is_on_musl { 35 } else { 34 } + 5);
        }
        let program = host.root.join("proc/1/exe").read_link().context("cannot tell what the node's PID 1 is")?;
        let program = program.to_string_lossy();
        // The upgrade may just have replaced it.
        let program = program.trim_end_matches(" (deleted)");
        let arguments = host.read("/proc/1/cmdline")?.unwrap_or_default();
        let called = file_name(arguments.split('\0').next().unwrap_or_default());
        match file_name(program) {
            name if name.starts_with("busybox") && matches!(called, "init" | "linuxrc") => {
                known("busybox init", SIGTERM)
            }
            "openrc-init" => known("openrc-init", SIGINT),
            "init" | "init.sysvinit" if reboots_on_ctrl_alt_del(host)? => known("sysvinit", SIGINT),
            _ => bail!(
                "the node's PID 1 is {program}, and usher knows no signal that has it reboot; \
                 remove spec.reboot, and reboot the node from spec.upgrade"
            ),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// On SIGINT sysvinit runs what /etc/inittab says for Ctrl-Alt-Del, which a site may have changed or removed.
fn reboots_on_ctrl_alt_del(host: &Host) -> anyhow::Result<bool> {
    let table = host.read("/etc/inittab")?.unwrap_or_default();
    let entries = table.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let mut commands = entries.filter_map(|entry| Some(entry.split_once(":ctrlaltdel:")?.1)).peekable();
    let reboots = |command: &str| {
        let mut words = command.split_whitespace();
        match words.next().map(file_name) {
            Some("shutdown") => words.any(|word| word == "-r"),
            program => program == Some("reboot"),
        }
    };
    Ok(commands.peek().is_some() && commands.all(reboots))
}
