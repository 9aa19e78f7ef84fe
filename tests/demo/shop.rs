//! The sample app, and the scenes that show one rollout for a change and none for anything else.

use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, Restamp, Source, Workload, documents, wait_until,
};

use crate::narrator::Narrator;

pub struct Shop {
    namespace: Namespace,
    settings: Source,
    database: Source,
    web: Workload,
    worker: Workload,
    _kubelet: FakeKubelet,
}

impl Shop {
    pub fn open(plane: &ControlPlane, narrator: &mut Narrator) -> Self {
        narrator.scene("A sample app, with no annotation for restamp");
        let namespace = plane.namespace_named("shop", Some("true"));
        narrator.did("label namespace shop restamp.dev/enabled=true");
        let kubelet = FakeKubelet::ready(&namespace);
        let objects = documents(include_str!("shop.yaml")).try_into();
        let [settings, database, web, worker]: [_; 4] =
            objects.expect("shop.yaml has four objects");
        let shop = Self {
            settings: namespace.create_source(settings),
            database: namespace.create_source(database),
            web: namespace.create(web),
            worker: namespace.create(worker),
            _kubelet: kubelet,
            namespace,
        };
        narrator.did("create web, which reads keys theme and level of configmap/settings, and secret/database");
        narrator.did("create worker, which reads only secret/database");
        for workload in shop.workloads() {
            let stamp = workload.stamp().expect("the webhook stamps a new workload");
            narrator.saw(format!("{} is stamped {stamp}", workload.name()));
        }
        shop
    }

    pub fn tour(&self, restamp: &Restamp, narrator: &mut Narrator) {
        narrator.scene("A change rolls its reader, once");
        self.observe(narrator, [1, 0], || {
            self.settings.set("theme", "dark");
            narrator.did("set theme=dark in configmap/settings");
        });

        narrator.scene("A burst of changes rolls each reader once");
        self.observe(narrator, [1, 1], || {
            for (level, password) in [("debug", "two"), ("trace", "three"), ("warn", "four")] {
                self.settings.set("level", level);
                self.database.set("password", password);
            }
            narrator.did("change level and the database password, three times each");
        });

        narrator.scene("A restart of restamp rolls nothing");
        self.observe(narrator, [0, 0], || {
            let before = restamp.id();
            restamp.restart();
            narrator.did(format!(
                "kill -9 restamp (pid {before}), and start it again (pid {})",
                restamp.id()
            ));
        });

        // After the restart. A new leader doubts any write in the last seconds of the old one, and
        // would roll the pods that had just started.
        narrator.scene("A key that no pod reads rolls nothing");
        self.observe(narrator, [0, 0], || {
            self.settings.set("notes", "ask the on-call before a sale");
            narrator.did("change notes in configmap/settings");
        });

        narrator.scene("New config and a new image together cost one rollout");
        self.observe(narrator, [1, 0], || {
            self.settings.set("theme", "winter");
            self.web.set_image("shop/web:2");
            narrator.did("set theme=winter, then web's image, as a Helm upgrade would");
        });
    }

    fn workloads(&self) -> [&Workload; 2] {
        [&self.web, &self.worker]
    }

    /// Reports the rollouts and Events that follow `action`, and fails unless they are as promised.
    fn observe(&self, narrator: &Narrator, promised: [u64; 2], action: impl FnOnce()) {
        let before =
            self.workloads().map(|workload| (workload.rollouts(), workload.events().len()));
        action();
        self.namespace.settle();
        for ((workload, (rollouts, events)), promised) in
            self.workloads().into_iter().zip(before).zip(promised)
        {
            wait_until("the rollout", || workload.rollouts() >= rollouts + promised);
            let (name, now) = (workload.name(), workload.rollouts());
            narrator.saw(match now - rollouts {
                0 => format!("{name}: no rollout, still revision {}", now + 1),
                1 => format!("{name}: 1 rollout, to revision {}", now + 1),
                many => format!("{name}: {many} rollouts, to revision {}", now + 1),
            });
            for event in workload.events().iter().skip(events) {
                narrator.saw(format!("{name}: Event {}: {}", event.reason, event.message));
            }
            assert_eq!(now - rollouts, promised, "restamp broke its promise for {name}");
        }
    }
}
