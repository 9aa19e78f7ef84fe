//! A child process, and what the kernel says that it used.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::{Result, cpu::Meter};

/// For waits that only a fault would exhaust.
pub const DEADLINE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(10);

pub struct Process {
    child: restamp_testkit::Process,
    log: PathBuf,
    pub meter: Meter,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let child = restamp_testkit::Process::spawn(command, log);
        Self { meter: Meter::of(child.id()), child, log: log.into() }
    }

    /// Polls until `done`, and fails early if the process ends.
    pub async fn until(
        &mut self,
        what: &str,
        mut done: impl AsyncFnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let (started, log) = (Instant::now(), self.log.display().to_string());
        loop {
            if let Some(status) = self.child.exited() {
                return Err(format!("waiting for {what}: it ended ({status}); see {log}").into());
            }
            if done(self).await? {
                return Ok(());
            }
            if started.elapsed() > DEADLINE {
                return Err(format!("gave up waiting for {what}; see {log}").into());
            }
            sleep(POLL).await;
        }
    }

    /// For a process that should not end. It looks seldom, to stay out of the timings.
    pub async fn failure(&mut self) -> String {
        while self.child.exited().is_none() {
            sleep(Duration::from_secs(1)).await;
        }
        format!("a process ended early; see {}", self.log.display())
    }

    pub fn signal(&mut self, name: &str) {
        self.child.signal(name);
    }

    pub async fn terminate(mut self) {
        self.signal("TERM");
        let started = Instant::now();
        while self.child.exited().is_none() && started.elapsed() < Duration::from_secs(30) {
            sleep(POLL).await;
        }
    }

    pub fn peak_mib(&self) -> Result<f64> {
        self.mib("VmHWM:")
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.mib("VmRSS:")
    }

    fn mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(kib.ok_or("the process has ended")?.trim().parse::<f64>()? / 1024.0)
    }
}

/// Runs one of the test kit's blocking calls, and turns its panic into an error.
pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(call).await?)
}
