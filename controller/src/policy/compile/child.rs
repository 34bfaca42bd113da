//! Both ends of `usher compile-module`: the module on stdin, and machine code on stdout or a sentence on stderr.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::NotCompiled;
use crate::facts::clip;
use crate::policy::limits::{
    COMPILE_CPU, COMPILE_MEMORY_BYTES, COMPILE_MEMORY_PER_BYTE, MAX_COMPILED_BYTES, MAX_MODULE_BYTES, size,
};

pub const COMPILE_COMMAND: &str = "compile-module";

/// The exit code that means that the module is invalid.
const REFUSED: u8 = 3;
const SAID_BYTES: usize = 2_048;
const PANICKED: i32 = 101;
const REMEDY: &str = "make its largest functions smaller, and build it with `usher policy build`";

/// The body of the subcommand. Call it before any thread is started: their stacks count toward its memory.
pub fn compile_main() -> ExitCode {
    let mut module = Vec::new();
    let read = io::stdin().take(MAX_MODULE_BYTES as u64).read_to_end(&mut module);
    let done = read.and_then(|_| confine(module.len())).and_then(|()| match super::compile(&module) {
        Ok(code) => io::stdout().write_all(&code).and_then(|()| io::stdout().flush()).map(|()| ExitCode::SUCCESS),
        // Keep the message short enough for the pipe's buffer: the parent reads stderr only after stdout.
        Err(refusal) => writeln!(io::stderr(), "{}", clip(&refusal, SAID_BYTES)).map(|()| REFUSED.into()),
    });
    done.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{error}");
        ExitCode::FAILURE
    })
}

fn memory_for(module_bytes: usize) -> usize {
    COMPILE_MEMORY_BYTES + COMPILE_MEMORY_PER_BYTE * module_bytes
}

fn confine(module_bytes: usize) -> io::Result<()> {
    let lower = |resource, limit: u64| {
        let Rlimit { current, maximum } = getrlimit(resource);
        setrlimit(resource, Rlimit { current: Some(current.map_or(limit, |current| current.min(limit))), maximum })
    };
    lower(Resource::Core, 0)?;
    lower(Resource::Cpu, COMPILE_CPU.as_secs())?;
    // Other systems do not count mapped memory toward this limit, or refuse to set it.
    if cfg!(target_os = "linux") {
        lower(Resource::Data, memory_for(module_bytes) as u64)?;
    }
    Ok(())
}

pub(super) fn run(program: &Path, module: &[u8], timeout: Duration) -> Result<Vec<u8>, NotCompiled> {
    let broken = |error| NotCompiled::Interrupted(format!("cannot run {} to compile it: {error}", program.display()));
    let mut command = Command::new(program);
    command.arg(COMPILE_COMMAND).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(broken)?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (done, finished) = mpsc::channel();
    let output = thread::scope(|scope| {
        scope.spawn(move || {
            // If the child stops reading, its exit status tells why.
            let _ = stdin.map(|mut stdin| stdin.write_all(module));
            let _ = done.send((read_up_to(stdout, MAX_COMPILED_BYTES + 1), read_up_to(stderr, SAID_BYTES)));
        });
        let output = finished.recv_timeout(timeout);
        if output.is_err() {
            let _ = child.kill();
        }
        output
    });
    let status = child.wait().map_err(broken)?;
    let Ok((code, said)) = output else {
        return Err(NotCompiled::Interrupted(format!("its module was not compiled within {timeout:?}; {REMEDY}")));
    };
    match code.map_err(broken)? {
        code if code.len() > MAX_COMPILED_BYTES => {
            Err(NotCompiled::Refused(format!("its module compiles to over {}; {REMEDY}", size(MAX_COMPILED_BYTES))))
        }
        code if status.success() => Ok(code),
        _ => Err(explain(status, String::from_utf8_lossy(&said.unwrap_or_default()).trim(), module.len())),
    }
}

fn read_up_to(pipe: Option<impl Read>, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.map_or(Ok(0), |pipe| pipe.take(limit as u64).read_to_end(&mut bytes))?;
    Ok(bytes)
}

fn explain(status: ExitStatus, said: &str, module_bytes: usize) -> NotCompiled {
    let ended_by = |signal: Signal| status.signal() == Some(signal.as_raw());
    NotCompiled::Refused(match status.code() {
        Some(code) if code == i32::from(REFUSED) => said.to_owned(),
        Some(PANICKED) => format!("its module cannot be compiled: {said}"),
        _ if ended_by(Signal::XCPU) => format!("its module takes over {COMPILE_CPU:?} of CPU to compile; {REMEDY}"),
        _ if ended_by(Signal::ABORT) || ended_by(Signal::SEGV) => {
            format!("its module takes over {} of memory to compile; {REMEDY}", size(memory_for(module_bytes)))
        }
        _ if ended_by(Signal::KILL) => {
            return NotCompiled::Interrupted("its compiler was killed; raise the controller's memory limit".into());
        }
        _ => return NotCompiled::Interrupted(format!("its compiler failed ({status}): {said}")),
    })
}
