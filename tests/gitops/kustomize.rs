use restamp_testkit::{Namespace, Scratch, json, run, tool};

use crate::{
    kubectl::Kubectl,
    trial::{Release, Tool, Trial, stream},
};

struct Kustomize {
    name_suffix_hash: bool,
    directory: Scratch,
}

impl Kustomize {
    fn new(name_suffix_hash: bool) -> Self {
        Self { name_suffix_hash, directory: Scratch::new() }
    }

    fn build(&self, ns: &Namespace, release: &Release) -> String {
        let literals = [format!("level={}", release.level)];
        let kustomization = json!({
            "resources": ["workloads.yaml"],
            "configMapGenerator": [{"name": "app", "literals": literals}],
            "generatorOptions": {"disableNameSuffixHash": !self.name_suffix_hash},
        });
        self.directory.write("kustomization.yaml", kustomization.to_string());
        self.directory.write("workloads.yaml", stream(release.deployments()));
        run(ns.plane().command(tool("kustomize")).arg("build").arg(self.directory.path()), "").ok()
    }
}

impl Tool for Kustomize {
    fn apply(&self, ns: &Namespace, release: &Release) {
        Kubectl::Apply.send(ns, &self.build(ns, release));
    }

    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String> {
        Kubectl::Apply.diff(ns, &self.build(ns, release))
    }
}

#[test]
fn a_generator_with_fixed_names_passes_through() {
    let mut trial = Trial::start(Kustomize::new(false));
    trial.change_config();
    trial.apply_again();
}

#[test]
fn a_generator_with_hashed_names_adds_no_rollout_nor_does_pruning() {
    let mut trial = Trial::start(Kustomize::new(true));
    let pod = trial.workloads()[0].get()["spec"]["template"]["spec"].take();
    let first = pod["containers"][0]["envFrom"][0]["configMapRef"]["name"].as_str().unwrap();
    assert!(first.starts_with("app-"), "{first}");

    trial.change_config();
    trial.apply_again();
    trial.change_config_and_image(1);
    trial.assert_cost("pruning", 0, |trial| {
        trial.ns.kubectl(&["delete", "configmap", first]).ok();
    });
    assert!(trial.ns.events().iter().all(|event| !event.is_warning), "{:?}", trial.ns.events());
}
