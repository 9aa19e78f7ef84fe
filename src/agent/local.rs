//! What restamp does when it runs inside a user's pod itself, as the helper or as the sidecar.

use std::{
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
};

use rustix::process::{self, Pid};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    model::workload::reload_action::Signal,
    rules::reload::{
        files::{END, sum},
        signal::WCHAN,
    },
};

/// What `sha256sum` prints for the files at the top of `directory` and at `nested`, then the end mark.
pub fn listing(directory: &Path, nested: &[PathBuf]) -> io::Result<String> {
    let mut paths = nested.to_vec();
    for entry in fs::read_dir(directory)? {
        paths.push(entry?.file_name().into());
    }
    let mut text = String::new();
    for path in paths.iter().filter(|path| directory.join(path).is_file()) {
        let _ = writeln!(text, "{}  {}", sum(&fs::read(directory.join(path))?), path.display());
    }
    Ok(text + END)
}

pub fn send(signal: Signal, pid: Pid) -> io::Result<()> {
    let signal = match signal {
        Signal::Hup => process::Signal::HUP,
        Signal::Int => process::Signal::INT,
        Signal::Quit => process::Signal::QUIT,
        Signal::Usr1 => process::Signal::USR1,
        Signal::Usr2 => process::Signal::USR2,
        Signal::Term => process::Signal::TERM,
        Signal::Winch => process::Signal::WINCH,
    };
    Ok(process::kill_process(pid, signal)?)
}

/// What `is_discarded` needs to know about a process. It is empty where `/proc` does not say.
pub fn signal_state(pid: Pid) -> String {
    let read = |file| {
        fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default()
    };
    format!("{}{WCHAN} {}", read("status"), read("wchan"))
}

/// A container's first process has to handle these signals, or it ignores them.
pub fn terminated() -> io::Result<impl Future<Output = ()>> {
    let (mut term, mut int) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = term.recv() => {}
            _ = int.recv() => {}
        }
    })
}

pub fn is_helper(pid: Pid) -> bool {
    let command = fs::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero()));
    command.is_ok_and(|command| command.ends_with(b"\0in-pod\0idle\0"))
}

/// The real user of a process, which is the one that may signal it.
pub fn user_of(pid: Pid) -> Option<u32> {
    status_field(pid, "Uid:")
}

/// The processes with this program name whose parent has another: masters, not their workers.
pub fn masters_named(name: &str) -> io::Result<Vec<Pid>> {
    // The kernel keeps 15 bytes of a name.
    let name = &name.as_bytes()[..name.len().min(15)];
    let is_named = |pid: &Pid| {
        let comm = fs::read(format!("/proc/{}/comm", pid.as_raw_nonzero()));
        *pid != process::getpid() && comm.is_ok_and(|comm| comm.trim_ascii_end() == name)
    };
    let pid = |entry: io::Result<fs::DirEntry>| {
        Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?)
    };
    let named: Vec<Pid> = fs::read_dir("/proc")?.filter_map(pid).filter(is_named).collect();
    let parent = |pid: Pid| Pid::from_raw(status_field(pid, "PPid:")?.try_into().ok()?);
    let is_master = |pid: &Pid| parent(*pid).is_none_or(|parent| !named.contains(&parent));
    Ok(named.iter().copied().filter(is_master).collect())
}

fn status_field(pid: Pid, name: &str) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
