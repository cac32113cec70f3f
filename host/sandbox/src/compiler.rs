//! Compiling in a child process, since a few kilobytes of WebAssembly can take gigabytes and minutes to compile.
//!
//! The child reads a line of JSON and the component on stdin, and writes wasmtime's artifact on stdout.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::engine::compiler_config;
use crate::{HostLimits, LoadError};

const BASE_MEMORY: u64 = 256 << 20;
const MEMORY_PER_BYTE: u64 = 48;
const BASE_TIME: Duration = Duration::from_secs(60);
const TIME_PER_MIB: Duration = Duration::from_secs(15);
/// Each thread compiles a function of its own, so more would need more memory.
const MAX_THREADS: usize = 8;

const EXIT_INVALID: i32 = 65;
const EXIT_OUT_OF_MEMORY: i32 = 66;
const EXIT_OUT_OF_TIME: i32 = 67;
const EXIT_BROKEN: i32 = 68;

#[derive(Deserialize, Serialize)]
struct Job {
    bytes: usize,
    is_pooled: bool,
    memory: u64,
    time: Duration,
}

/// A command that calls [`Compiler::run`], in the same build of the same program.
#[derive(Clone, Debug)]
pub struct Compiler {
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Compiler {
    /// This program itself, started with `arguments`.
    pub fn this_program(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> io::Result<Self> {
        // On Linux this stays the running build, even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        Ok(Self {
            program,
            arguments: arguments.into_iter().map(Into::into).collect(),
        })
    }

    /// This blocks.
    pub(crate) fn compile(&self, wasm: &[u8], is_pooled: bool, limits: &HostLimits) -> Result<Vec<u8>, LoadError> {
        let size = wasm.len() as u64;
        let job = Job {
            bytes: wasm.len(),
            is_pooled,
            memory: limits
                .compile_memory
                .map_or(BASE_MEMORY + MEMORY_PER_BYTE * size, |limit| limit.as_u64()),
            time: limits
                .compile_time
                .unwrap_or(BASE_TIME + TIME_PER_MIB * (size >> 20) as u32),
        };
        let threads = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREADS);
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .env("RAYON_NUM_THREADS", threads.to_string());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // A Ctrl-C in the terminal is for the host, which decides when its children end.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(LoadError::engine)?;
        // The child's stdin stays open until it has ended, since the child takes a closed stdin for the host's exit.
        let mut input = child.stdin.take().expect("stdin is piped");
        // If this fails, the child's status says why.
        _ = writeln!(input, "{}", serde_json::json!(job)).and_then(|()| input.write_all(wasm));
        let output = child.wait_with_output().map_err(LoadError::engine)?;
        let said = || String::from_utf8_lossy(&output.stderr).trim().to_owned();
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(EXIT_INVALID) => Err(LoadError::Invalid(said())),
            Some(EXIT_OUT_OF_TIME) => Err(LoadError::CompileTime(job.time)),
            // A failed allocation aborts the child.
            Some(EXIT_OUT_OF_MEMORY) | None => Err(LoadError::CompileMemory(ByteSize(job.memory))),
            Some(_) => Err(LoadError::Engine(format!(
                "the compiler ended with {}: {}",
                output.status,
                said()
            ))),
        }
    }

    /// Serves as the child process. Call it before anything else reads stdin or writes stdout.
    pub fn run() -> ! {
        let (code, message) = match compile_from_stdin() {
            Ok(()) => exit(0),
            Err(error) if error.is::<wasmtime::OutOfMemory>() => (EXIT_OUT_OF_MEMORY, String::new()),
            Err(error) if error.is::<io::Error>() => (EXIT_BROKEN, error.to_string()),
            Err(error) => (EXIT_INVALID, error.root_cause().to_string()),
        };
        eprintln!("{message}");
        exit(code)
    }
}

fn compile_from_stdin() -> wasmtime::Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let job: Job = serde_json::from_str(&line)?;
    let mut wasm = vec![0; job.bytes];
    io::stdin().read_exact(&mut wasm)?;
    std::thread::spawn(move || {
        std::thread::sleep(job.time);
        exit(EXIT_OUT_OF_TIME);
    });
    std::thread::spawn(|| {
        _ = io::stdin().read(&mut [0]);
        exit(EXIT_BROKEN);
    });
    // The compiler panics when the limit leaves no room for its threads.
    std::panic::set_hook(Box::new(|_| exit(EXIT_OUT_OF_MEMORY)));
    limit_memory(job.memory)?;
    let artifact = wasmtime::Engine::new(&compiler_config(job.is_pooled))?.precompile_component(&wasm)?;
    let mut output = io::stdout().lock();
    output.write_all(&artifact)?;
    Ok(output.flush()?)
}

#[cfg(target_os = "linux")]
fn limit_memory(bytes: u64) -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    for (resource, wanted) in [(Resource::Data, bytes), (Resource::Core, 0)] {
        let inherited = getrlimit(resource);
        setrlimit(
            resource,
            Rlimit {
                current: Some(inherited.current.unwrap_or(wanted).min(wanted)),
                ..inherited
            },
        )?;
    }
    Ok(())
}

/// macOS counts all of a process's address space against such a limit, and Windows has none.
#[cfg(not(target_os = "linux"))]
fn limit_memory(_: u64) -> io::Result<()> {
    Ok(())
}
