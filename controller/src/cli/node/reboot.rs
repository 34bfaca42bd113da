//! `usher node reboot`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::host::Host;
use super::init::Init;
use crate::plan::names;

pub(super) fn run(host: &Host, boot_id: &str) -> anyhow::Result<()> {
    check_pod(Path::new("/"), host)?;
    let Some(init) = init_to_ask(host, boot_id)? else {
        println!("the node has rebooted already");
        return Ok(());
    };
    println!("asking {} for a reboot, with signal {}", init.name, init.reboot_signal);
    #[allow(unsafe_code)]
    // SAFETY: the number is a signal's, and it goes to another process, so this one's C library never sees it.
    let signal = unsafe { Signal::from_raw_unchecked(init.reboot_signal) };
    kill_process(Pid::INIT, signal).context("cannot signal the node's PID 1; the pod must be privileged")
}

/// Refuses unless this is a pod of one of usher's Jobs, whose PID 1 is that of the node. `root` is the container's own.
pub(super) fn check_pod(root: &Path, host: &Host) -> anyhow::Result<()> {
    let annotations = root.join(names::POD_INFO_VOLUME.1.trim_start_matches('/')).join("annotations");
    let annotations = std::fs::read_to_string(annotations).unwrap_or_default();
    let has_stamp = annotations.lines().any(|line| line.split('=').next() == Some(names::SLOT));
    ensure!(has_stamp, "this runs only in the pod of one of usher's Jobs; to reboot nodes, give a Plan spec.reboot");

    let identity = |folder: &Path| folder.metadata().map(|folder| (folder.dev(), folder.ino()));
    let of_init = identity(&root.join("proc/1/root")).context("cannot look at PID 1; the pod must be privileged")?;
    let of_host = identity(&host.root).context("the node's root is not mounted")?;
    ensure!(of_init == of_host && of_host != identity(root)?, "PID 1 is not the node's init; the pod needs hostPID");
    Ok(())
}

/// None if the node has rebooted since it had this boot ID, as when the Job starts its pod again afterwards.
pub(super) fn init_to_ask(host: &Host, boot_id: &str) -> anyhow::Result<Option<Init>> {
    let actual = host.read("/proc/sys/kernel/random/boot_id")?.filter(|id| !id.trim().is_empty());
    let actual = actual.context("the node shows no boot ID")?;
    (actual.trim() == boot_id).then(|| Init::of(host)).transpose()
}
