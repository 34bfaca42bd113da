//! Running kubectl and the usher CLI as a user would.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Cluster;
use crate::process::cannot_start;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the repository")
}

/// `USHER_BIN`, or else the `usher` in the target folder that this program was built into.
pub fn usher_binary() -> PathBuf {
    if let Some(binary) = std::env::var_os("USHER_BIN") {
        return std::path::absolute(binary).expect("USHER_BIN is a path");
    }
    let this = std::env::current_exe().expect("this program's path");
    let mut beside = this.ancestors().skip(1).take(2).map(|folder| folder.join("usher"));
    beside.find(|path| path.is_file()).expect("usher is built: cargo build --workspace --bin usher")
}

/// What a command printed, and how it ended.
#[derive(Debug)]
#[must_use = "call `succeeded` or `failed`"]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command, input: &str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{}", cannot_start(command, &error)));
        let mut stdin = child.stdin.take().expect("piped");
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output().expect("a child of this process")
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Its standard output. Fails the test if the command failed.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Its error output. Fails the test if the command succeeded.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_ne!(self.code, Some(0), "the command succeeded:\n{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

impl Cluster {
    /// A command with the admin's `KUBECONFIG` and with `usher` on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let usher = usher_binary().parent().map(Path::to_owned);
        let path = std::env::join_paths(usher.into_iter().chain(std::env::split_paths(&path)));
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.scratch("cache"));
        command.env("PATH", path.expect("a valid PATH")).current_dir(self.scratch(""));
        command.process_group(self.plane.workspace.group());
        command
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        Output::of(self.command("kubectl").args(args), "")
    }

    #[track_caller]
    pub fn kubectl_apply(&self, manifest: &str) -> Output {
        Output::of(self.command("kubectl").args(["apply", "-f", "-"]), manifest)
    }

    /// Runs `usher` with these arguments.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Output {
        Output::of(self.command(usher_binary()).args(args), "")
    }

    /// Runs lines of shell, such as an example from the manual, up to the first that fails.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Output {
        Output::of(self.command("sh").args(["-ec", script]), "")
    }
}
