//! A scratch folder and the processes working in it, none of which outlives the test.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// A script that cleans up when its input closes. That happens however the test ends, even by `kill -9`.
const JANITOR: &str = r#"
read -r group; read -r _
kill -s KILL -- "-$group"
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"#;

pub(crate) struct Workspace {
    folder: PathBuf,
    /// Keeps alive the process group that every process of the workspace joins.
    anchor: Child,
    janitor: Child,
}

impl Workspace {
    pub fn new() -> Self {
        let mut builder = tempfile::Builder::new();
        builder.prefix("usher-test-");
        let folder = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir());
        let folder = folder.expect("a temporary folder").keep();
        // In groups of their own, so that Ctrl-C does not end them before they have cleaned up.
        let detached = |command: &mut Command| {
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            command.process_group(0).spawn().expect("a shell")
        };
        let anchor = detached(&mut Command::new("cat"));
        let janitor = detached(Command::new("sh").args(["-c", JANITOR, "janitor"]).arg(&folder));
        let mut orders = janitor.stdin.as_ref().expect("piped");
        writeln!(orders, "{}", anchor.id()).expect("the janitor listens");
        Self { folder, anchor, janitor }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The process group for a command that must end with the workspace.
    pub fn group(&self) -> i32 {
        self.anchor.id() as i32
    }

    /// Starts a program in the folder, appending its output to the file `log`.
    pub fn spawn(&self, command: &mut Command, log: &str) -> Child {
        let log = File::options().create(true).append(true).open(self.path(log)).expect("a log");
        command.current_dir(&self.folder).process_group(self.group()).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("a log")).stderr(log);
        command.spawn().unwrap_or_else(|error| panic!("{}", cannot_start(command, &error)))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // `wait` closes a child's input first, which tells it to clean up.
        let _ = self.janitor.wait();
        let _ = self.anchor.wait();
    }
}

pub(crate) fn cannot_start(command: &Command, error: &std::io::Error) -> String {
    let program = command.get_program().display();
    format!("cannot start {program}: {error}. `make test` installs the tools and puts them on PATH")
}

/// A free loopback port from below the ephemeral range, so that no outgoing connection takes it
/// before its server starts, or while that restarts.
pub fn free_port() -> u16 {
    // The UDP port of the same number, held until the test ends, keeps other tests from choosing it meanwhile.
    let claim = |port| UdpSocket::bind(("127.0.0.1", port)).map(std::mem::forget);
    std::iter::repeat_with(|| rand::random_range(11_000..30_000))
        .take(1000)
        .find(|&port| claim(port).is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("a free port")
}

pub(crate) fn read_log(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}

pub(crate) fn last_lines(log: &Path, count: usize) -> String {
    let text = read_log(log);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
