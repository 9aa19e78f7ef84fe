use restamp_testkit::{Namespace, Output, Scratch, config_map, json, run, tool};

use crate::trial::{Release, Tool, Trial};

const TYPED: &str = include_str!("opentofu/typed.tf");
const MANIFEST: &str = include_str!("opentofu/manifest.tf");

/// Replaces each line `# From docs/gitops.md: WORD` with the one block there that has the word.
fn with_documented_settings(module: &str) -> String {
    let blocks = include_str!("../../docs/gitops.md").split("```hcl\n").skip(1);
    let blocks: Vec<_> = blocks.filter_map(|rest| rest.split("```").next()).collect();
    let expand = |line| match str::trim(line).strip_prefix("# From docs/gitops.md: ") {
        Some(word) => {
            match blocks.iter().filter(|block| block.contains(word)).collect::<Vec<_>>()[..] {
                [block] => *block,
                _ => panic!("docs/gitops.md must have exactly one hcl block with {word}"),
            }
        }
        None => line,
    };
    module.lines().map(expand).collect::<Vec<_>>().join("\n")
}

struct OpenTofu(Scratch);

impl OpenTofu {
    fn new(module: &str) -> Self {
        let directory = Scratch::new();
        directory.write("common.tf", include_str!("opentofu/common.tf"));
        directory.write("main.tf", module);
        Self(directory)
    }

    fn run(&self, ns: &Namespace, arguments: &[&str]) -> Output {
        let mut tofu = ns.plane().command(tool("tofu"));
        tofu.current_dir(self.0.path()).env("TF_CLI_ARGS", "-no-color -input=false");
        run(tofu.args(arguments), "")
    }

    fn prepare(&self, ns: &Namespace, release: &Release) {
        if !self.0.path().join(".terraform").exists() {
            let plugins = format!("-plugin-dir={}", tool("terraform-plugins").display());
            self.run(ns, &["init", &plugins]).ok();
        }
        let variables = json!({
            "kubeconfig": ns.plane().kubeconfig(),
            "namespace": ns.name(),
            "level": release.level,
            "image": release.image(),
            "replicas": release.replicas,
            "workloads": release.workloads,
        });
        self.0.write("terraform.tfvars.json", variables.to_string());
    }
}

impl Tool for OpenTofu {
    fn apply(&self, ns: &Namespace, release: &Release) {
        self.prepare(ns, release);
        self.run(ns, &["apply", "-auto-approve"]).ok();
    }

    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String> {
        self.prepare(ns, release);
        let plan = self.run(ns, &["plan", "-detailed-exitcode"]);
        if plan.status.code() == Some(2) {
            return Some(plan.stdout);
        }
        plan.ok();
        None
    }
}

#[test]
fn typed_resources_pass_through_with_the_documented_settings_and_pins() {
    Trial::pinned(OpenTofu::new(&with_documented_settings(TYPED))).run_all();
}

#[test]
fn typed_resources_without_them_show_a_difference_but_applying_it_rolls_nothing() {
    let mut trial = Trial::start(OpenTofu::new(TYPED));
    trial.release.level += 1;
    trial.assert_cost("a change of config", 1, Trial::apply);

    let plan = trial.drift().expect("the settings are no longer needed: update docs/gitops.md");
    assert!(plan.contains("restamp.dev/checksum") && plan.contains("restamp.dev/state"), "{plan}");
    trial.apply_again();
}

#[test]
fn a_saved_plan_that_holds_an_old_stamp_rolls_nothing() {
    let trial = Trial::start(OpenTofu::new(&with_documented_settings(TYPED)));
    trial.tool.prepare(&trial.ns, &Release { replicas: 1, ..trial.release });
    trial.tool.run(&trial.ns, &["plan", "-out=scale.plan"]).ok();
    trial.assert_cost("a change made elsewhere", 1, |trial| {
        trial.ns.source(config_map("app", &[])).set("level", "2");
    });

    trial.assert_cost("scaling by the saved plan", 0, |trial| {
        trial.tool.run(&trial.ns, &["apply", "scale.plan"]).ok();
    });
    assert_eq!(trial.workloads().map(|web| web.get()["spec"]["replicas"].take()), [1, 1]);
}

#[test]
fn kubernetes_manifest_passes_through_but_config_with_an_image_costs_two_rollouts() {
    let mut trial = Trial::pinned(OpenTofu::new(&with_documented_settings(MANIFEST)));
    trial.change_config();
    trial.apply_again();
    trial.change_config_and_image(2);
}

#[test]
fn it_skips_an_unchanged_workload_so_with_apply_starts_no_rollout() {
    let tofu = OpenTofu::new(&with_documented_settings(TYPED));
    assert_eq!(crate::with_apply::Pipeline::start(&tofu).rollouts_after_a_change(&tofu), 0);
}
