//! On folders that stand for a node and a container. Nothing here sends a signal: `tests/nodes` does that.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::host::Host;
use super::init::Init;
use super::probe_file;
use super::reboot::{check_pod, init_to_ask};

/// A folder with these files. Content that begins with `-> ` makes a link.
fn tree(files: &[(&str, &str)]) -> (TempDir, Host) {
    let root = TempDir::new().unwrap();
    for (path, content) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            None => fs::write(path, content).unwrap(),
        }
    }
    let host = Host::at(root.path());
    (root, host)
}

#[test]
fn a_file_is_looked_for_within_the_nodes_root() {
    let (_root, host) = tree(&[
        ("run/reboot-required", ""),
        ("var/run", "-> /run"),
        ("var/relative", "-> ../run"),
        ("var/climbing", "-> ../../../../../run"),
        ("var/etc", "-> /etc"),
        ("run/dangling", "-> /nowhere"),
        ("run/loop", "-> loop"),
    ]);
    for (path, expected) in [
        ("/run/reboot-required", Some(0)),
        ("/var/run/reboot-required", Some(0)),
        ("/var/relative/reboot-required", Some(0)),
        ("/var/climbing/reboot-required", Some(0)),
        ("/var/run/../run/reboot-required", Some(0)),
        ("/var/run/other", Some(10)),
        ("/no/such/folder", Some(10)),
        ("/run/dangling", Some(10)),
        // The container has this one, and the node has not.
        ("/var/etc/passwd", Some(10)),
        ("/run/loop", None),
        ("/run/reboot-required/below", None),
    ] {
        assert_eq!(probe_file(&host, Path::new(path)).ok(), expected, "{path}");
    }
}

#[test]
fn without_the_nodes_root_a_probe_fails_and_does_not_say_no() {
    let (root, empty) = tree(&[]);
    for host in [empty, Host::at(&root.path().join("missing"))] {
        let error = probe_file(&host, Path::new("/run/reboot-required")).unwrap_err();
        assert!(format!("{error:#}").contains("is not mounted"), "{error:#}");
    }
}

#[test]
fn each_init_gets_its_own_signal_and_an_unknown_one_gets_none() {
    let systemd = ("run/systemd/system/unit", "");
    let sysvinit = |table| vec![("proc/1/exe", "-> /sbin/init"), ("etc/inittab", table)];
    for (files, expected) in [
        (vec![systemd, ("proc/1/maps", "/usr/lib/libc.so.6")], Some(39)),
        (vec![systemd, ("proc/1/maps", "/lib/ld-musl-x86_64.so.1")], Some(40)),
        (vec![("proc/1/exe", "-> /bin/busybox (deleted)"), ("proc/1/cmdline", "/sbin/init\0")], Some(15)),
        (vec![("proc/1/exe", "-> /bin/busybox"), ("proc/1/cmdline", "/bin/sh\0/init\0")], None),
        (vec![("proc/1/exe", "-> /sbin/openrc-init")], Some(2)),
        (sysvinit("ca:12345:ctrlaltdel:/sbin/shutdown -t1 -a -r now"), Some(2)),
        (sysvinit("ca:12345:ctrlaltdel:/sbin/shutdown -h now"), None),
        (sysvinit("#ca:12345:ctrlaltdel:/sbin/shutdown -r now"), None),
        (vec![("proc/1/exe", "-> /sbin/init")], None),
    ] {
        let (_root, host) = tree(&files);
        assert_eq!(Init::of(&host).ok().map(|init| init.reboot_signal), expected, "{files:?}");
    }
}

#[test]
fn a_node_that_has_another_boot_id_is_left_alone() {
    let systemd = ("run/systemd/system/unit", "");
    let (_root, host) = tree(&[systemd, ("proc/sys/kernel/random/boot_id", "second\n")]);
    assert_eq!(init_to_ask(&host, "first").unwrap(), None);
    assert!(init_to_ask(&host, "second").unwrap().is_some());
    let (_root, host) = tree(&[systemd]);
    assert!(init_to_ask(&host, "first").is_err());
}

#[test]
fn only_a_jobs_pod_that_sees_the_nodes_init_may_reboot() {
    let stamp = ("run/system-upgrade/pod/annotations", "a=\"b\"\nusher.upgrade.cattle.io/slot=\"{}\"");
    let (mount, host_pid) = (("host/etc/hostname", ""), ("proc/1/root", "-> ../../host"));
    for (files, refusal) in [
        (vec![stamp, mount, host_pid], None),
        (vec![mount, host_pid], Some("only in the pod")),
        (vec![stamp, mount, ("proc/1/root", "-> ../..")], Some("hostPID")),
        (vec![stamp, ("host", "-> ."), host_pid], Some("hostPID")),
        (vec![stamp, mount], Some("privileged")),
    ] {
        let (root, _) = tree(&files);
        let error = check_pod(root.path(), &Host::at(&root.path().join("host"))).err().map(|error| error.to_string());
        assert_eq!(error.is_some(), refusal.is_some(), "{files:?}: {error:?}");
        assert!(error.zip(refusal).is_none_or(|(error, words)| error.contains(words)), "{files:?}");
    }
}
