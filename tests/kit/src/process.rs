//! Child processes, directories and ports that do not outlive the test process.
//!
//! Statics are never dropped and `kill -9` runs no destructor, so each resource has a janitor: a
//! shell that reads a pipe from this process, and cleans up when the pipe closes.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use parking_lot::Mutex;

use crate::wait_for;

struct Janitor(Child);

impl Janitor {
    fn hire(chore: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _ || {{ {chore}; }}"), "janitor"])
            .arg(argument)
            .process_group(0) // Out of reach of Ctrl-C.
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.expect("sh starts"))
    }
}

impl Drop for Janitor {
    /// Dismisses it: the owner has cleaned up.
    fn drop(&mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}

/// A running program, killed on drop.
pub struct Process {
    child: Child,
    log: PathBuf,
    janitor: Option<Janitor>,
}

impl Process {
    /// Starts `command` with both of its outputs appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let output = File::options().create(true).append(true).open(log).expect("a log file");
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("a second descriptor"))
            .stderr(output)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let janitor = Some(Janitor::hire(r#"kill -9 "$1""#, child.id().to_string()));
        Self { child, log: log.to_owned(), janitor }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// Sends a signal by name: `TERM`, `STOP`, `CONT`.
    pub fn signal(&mut self, name: &str) {
        assert!(self.exited().is_none(), "it has already exited:\n{}", self.log());
        let id = self.id().to_string();
        run(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &id]), "").ok();
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("the child can be waited for")?;
        self.janitor = None; // Its id may now be given to another process.
        Some(status)
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.exited())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.janitor = None;
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exited() {
            panic!("{} ends with {status}:\n{}", self.log.display(), tail(&self.log(), 30));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A private temporary directory, in memory where the machine has room.
pub struct Scratch {
    directory: tempfile::TempDir,
    names: AtomicUsize,
    _janitor: Janitor,
}

impl Scratch {
    pub fn new() -> Self {
        let mut builder = tempfile::Builder::new();
        builder.prefix("restamp-test-");
        let in_memory = has_room("/dev/shm").then(|| builder.tempdir_in("/dev/shm").ok()).flatten();
        let directory = in_memory.unwrap_or_else(|| builder.tempdir().expect("a directory"));
        // The second pass takes what a dying server wrote during the first.
        let janitor = Janitor::hire(r#"rm -rf "$1"; sleep 1; rm -rf "$1""#, directory.path());
        Self { directory, names: AtomicUsize::new(0), _janitor: janitor }
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, contents).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        path
    }

    /// `stem` with a number that this directory has not given out before.
    pub fn unique(&self, stem: &str) -> String {
        format!("{stem}-{}", self.names.fetch_add(1, Ordering::Relaxed))
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// A container's `/dev/shm` is 64 MB by default, which etcd's log alone would fill.
fn has_room(directory: &str) -> bool {
    const NEEDED_KIB: u64 = 2 << 20;
    let report = run(Command::new("df").args(["-Pk", directory]), "").stdout;
    let available = report.lines().nth(1).and_then(|line| line.split_whitespace().nth(3));
    available.and_then(|kib| kib.parse::<u64>().ok()).is_some_and(|kib| kib >= NEEDED_KIB)
}

/// A TCP port that stays free while its server is down.
///
/// It lies below the range of outgoing connections, and holding the UDP port of the same number
/// keeps other test processes off it.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for _ in 0..1000 {
        let address = (Ipv4Addr::LOCALHOST, fastrand::Rng::new().u16(12_000..32_000));
        if let (Ok(claim), Ok(_)) = (UdpSocket::bind(address), TcpListener::bind(address)) {
            CLAIMS.lock().push(claim);
            return address.1;
        }
    }
    panic!("no free port on 127.0.0.1: is the loopback interface up?");
}

/// What a finished command left.
#[derive(Debug)]
#[must_use = "call ok() to check that it succeeded"]
pub struct Output {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output; panics if the command failed.
    #[track_caller]
    pub fn ok(self) -> String {
        let Self { command, status, stdout, stderr } = self;
        assert!(status.success(), "{command} ended with {status}:\n{stdout}\n{stderr}");
        stdout
    }
}

/// Runs `command` to its end, with `input` on its standard input.
pub fn run(command: &mut Command, input: &str) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot run {piped:?}: {error}"));
    let mut stdin = child.stdin.take().expect("it was piped");
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().expect("the command's output")
    });
    Output {
        command: format!("{command:?}"),
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
