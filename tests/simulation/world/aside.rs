//! A Deployment's pod that is aside, and its return.

use super::World;

impl World {
    /// The pod that stands in for it is created later than the second `after`.
    pub fn set_aside(&mut self, number: usize, id: u64, after: i64) {
        let version = self.next_version();
        if let Some(pod) = self.workloads[number].pods.iter_mut().find(|pod| pod.id == id) {
            (pod.aside, pod.version) = (Some((self.now, after)), version);
            self.note(format_args!("w{number} pod {id} is set aside"));
            self.wake_controllers();
        }
    }

    pub fn give_back(&mut self, number: usize) {
        let pods = &mut self.workloads[number].pods;
        let Some(pod) = pods.iter_mut().find(|pod| pod.aside.is_some()) else { return };
        let (id, revision, (_, after)) = (pod.id, pod.revision.clone(), pod.aside.take().unwrap());
        let mut later = pods.iter_mut().filter(|pod| pod.is_active() && pod.revision == revision);
        if let Some(extra) = later.find(|pod| pod.created / 1000 > after) {
            extra.is_cheapest = true;
        }
        self.note(format_args!("w{number} pod {id} is given back"));
        self.wake_controllers();
    }
}
