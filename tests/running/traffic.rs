//! Continuous writes that show any missed admission, although `failurePolicy: Ignore` hides it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use restamp_testkit::{Api, Namespace, STAMP, Value, deployment, wait_until};

/// More than one, so that the API server keeps opening connections.
const WRITERS: usize = 2;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Progress {
    writes: AtomicUsize,
    is_over: AtomicBool,
}

pub struct Traffic {
    progress: Arc<Progress>,
    writers: Vec<JoinHandle<Vec<String>>>,
}

impl Traffic {
    /// Each writer keeps replacing a Deployment with its manifest, which has no stamp. If restamp
    /// is not asked, the stamp is lost and the Deployment rolls.
    pub fn start(ns: &Namespace) -> Self {
        ns.config_map("traffic", &[("level", "info")]);
        let progress = Arc::new(Progress::default());
        let writer = |number| {
            let manifest = deployment(&format!("traffic-{number}")).replicas(0);
            let manifest = ns.place(manifest.env_from("configmap/traffic"));
            let stamp = ns.create(manifest.clone()).stamp().expect("a create is stamped");
            let (api, progress) = (ns.api().clone(), progress.clone());
            thread::spawn(move || keep_replacing(&api, &manifest, &stamp, &progress))
        };
        Self { writers: (0..WRITERS).map(writer).collect(), progress }
    }

    /// Waits for some more writes, so that whatever has just happened is put to the test.
    pub fn flow(&self) {
        let goal = self.progress.writes.load(Relaxed) + 5 * WRITERS;
        wait_until("more writes", || self.progress.writes.load(Relaxed) >= goal);
    }

    #[track_caller]
    pub fn assert_none_missed(mut self) {
        self.flow();
        self.progress.is_over.store(true, Relaxed);
        let missed: Vec<_> = self.writers.drain(..).flat_map(|w| w.join().unwrap()).collect();
        assert!(missed.is_empty(), "{} writes were not admitted: {}", missed.len(), missed[0]);
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.progress.is_over.store(true, Relaxed);
    }
}

fn keep_replacing(api: &Api, manifest: &Value, stamp: &str, progress: &Progress) -> Vec<String> {
    let mut missed = Vec::new();
    while !progress.is_over.load(Relaxed) {
        let answer = api.replace(manifest);
        if answer.body["spec"]["template"]["metadata"]["annotations"][STAMP] != stamp {
            missed.push(format!("at {}: {answer:?}", jiff::Timestamp::now()));
        }
        progress.writes.fetch_add(1, Relaxed);
        thread::sleep(PAUSE);
    }
    missed
}
