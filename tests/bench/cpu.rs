//! The processor time that a process has used.

use std::{collections::HashMap, fs, path::PathBuf, time::Duration};

use crate::Result;

#[derive(Clone, Copy, Default)]
pub struct Cpu {
    pub running: Duration,
    /// Able to run, but kept from a core.
    pub queued: Duration,
}

#[derive(Clone)]
pub struct Meter {
    id: u32,
    /// By thread, so that the total keeps the time of threads that have ended.
    threads: HashMap<PathBuf, Cpu>,
}

impl Meter {
    pub fn of(id: u32) -> Self {
        Self { id, threads: HashMap::new() }
    }

    /// From the scheduler, in nanoseconds: `stat` counts in ticks of 10 ms.
    pub fn read(&mut self) -> Result<Cpu> {
        for task in fs::read_dir(format!("/proc/{}/task", self.id))?.flatten() {
            let line = fs::read_to_string(task.path().join("schedstat")).unwrap_or_default();
            let mut times = line.split(' ').flat_map(str::parse).map(Duration::from_nanos);
            if let Some((running, queued)) = times.next().zip(times.next()) {
                self.threads.insert(task.path(), Cpu { running, queued });
            }
        }
        if self.threads.is_empty() {
            return Err("this kernel has no /proc/PID/schedstat (CONFIG_SCHED_INFO)".into());
        }
        let running = self.threads.values().map(|thread| thread.running).sum();
        Ok(Cpu { running, queued: self.threads.values().map(|thread| thread.queued).sum() })
    }
}

/// How long these processes have run, together.
pub fn running(meters: &mut [Meter]) -> Result<Duration> {
    meters.iter_mut().map(|meter| Ok(meter.read()?.running)).sum()
}
