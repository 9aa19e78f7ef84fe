//! What an uninstall leaves behind: changes that wait, ConfigChanges, copies, and teams' pause ConfigMaps.

use serde::Serialize;

use crate::{
    cli::{
        installation::DEFAULT_NAME,
        output::{Tone, counted},
        survey::{Found, Survey},
        target::Subject,
    },
    cluster::{
        api::{METADATA_LIST, with_query},
        resource::{Resource, escaped},
        watch::{self, Metadata},
    },
    model::{
        Name,
        change::{
            brake::config_map_name,
            status::{Status, WaitReason},
        },
        json::parse_object,
        names::COPY,
        text::listed,
        workload::Workload,
    },
    ops::Result,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftovers {
    pub waiting: Vec<Wait>,
    /// How many there are. `None` if their definition is not installed, or they cannot be listed.
    config_changes: Option<usize>,
    /// The namespaces that have one.
    pause_config_maps: Vec<Name>,
    /// The ConfigMaps and Secrets that restamp made for pinned pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Subject>,
    #[serde(skip)]
    advice: Vec<String>,
}

/// A workload whose pods lack a change.
#[derive(Serialize)]
pub struct Wait {
    #[serde(flatten)]
    pub subject: Subject,
    pub why: String,
    /// The change has failed, here or elsewhere, or was taken back.
    #[serde(skip)]
    pub is_turned_down: bool,
}

impl Leftovers {
    pub async fn read(
        survey: &Survey,
        installation: Option<&str>,
        workloads: &[&Workload],
    ) -> Result<Self> {
        let namespace = survey.namespace.as_deref();
        let scope = namespace.map_or(vec!["-A"], |namespace| vec!["-n", namespace]);
        let mut advice = Vec::new();

        let mut count = 0;
        let found = survey
            .list(&Resource::CONFIG_CHANGES, namespace, None, METADATA_LIST, |_| count += 1)
            .await?;
        let config_changes = (found == Found::Present(())).then_some(count);
        if config_changes.is_some() && namespace.is_none() {
            advice.push(format!(
                "The ConfigChange definition stays, with {} of past changes and halts. \
                 To delete them all, those of any other installation too:",
                counted(count, "record")
            ));
            advice.push(command(survey, &["delete", "crd", "configchanges.restamp.dev"]));
        } else if count > 0 {
            advice.push(format!(
                "ConfigChanges stay, with {} of past changes and halts. To delete them:",
                counted(count, "record")
            ));
            advice.push(command(
                survey,
                &[&["delete", "configchanges", "--all"], &scope[..]].concat(),
            ));
        }

        let name = config_map_name(installation.unwrap_or(DEFAULT_NAME));
        let selector = format!("metadata.name={name}");
        let query = Some(format!("fieldSelector={}", escaped(&selector)));
        let mut pause_config_maps = Vec::new();
        let take = |json: &[u8]| {
            pause_config_maps.extend(Metadata::of(json).map(|metadata| metadata.namespace));
        };
        survey.list(&Resource::CONFIG_MAPS, namespace, query, METADATA_LIST, take).await?;
        if !pause_config_maps.is_empty() {
            advice.push(format!(
                "configmap/{name} stays in {}, and its pauses would hold again after a reinstall. To delete it:",
                listed(&pause_config_maps)
            ));
            let words = ["delete", "configmaps", "--field-selector", &selector];
            advice.push(command(survey, &[&words[..], &scope].concat()));
        }

        let copies = copies(survey, workloads).await?;
        if !copies.is_empty() {
            advice.push(format!(
                "The pinned copies stay, {} in all. Running pods keep reading them, and new pods read the sources. \
                 A container cannot restart without its copy, so first restart the pinned workloads, and then:",
                copies.len()
            ));
            advice.push(command(
                survey,
                &[&["delete", "configmaps,secrets", "-l", COPY], &scope[..]].concat(),
            ));
        }

        let wait = |workload: &&Workload| {
            let waiting = Status::parse(workload.annotations.status.as_deref()).waiting?;
            let is_turned_down = matches!(
                waiting.reason,
                WaitReason::RolledBack | WaitReason::Halted | WaitReason::FirstPodFailed
            );
            Some(Wait { subject: (&workload.id).into(), why: waiting.message, is_turned_down })
        };
        let waiting = workloads.iter().filter_map(wait).collect();
        Ok(Self { waiting, config_changes, pause_config_maps, copies, advice })
    }

    /// What becomes of the objects. The waits are listed with the other workloads.
    pub fn text(&self) -> String {
        if self.advice.is_empty() {
            return String::new();
        }
        let lines: String = self.advice.iter().map(|line| Tone::Plain.line(line)).collect();
        format!("\n{lines}")
    }
}

/// A user who may not list Secrets is warned of that only where some workload is pinned.
async fn copies(survey: &Survey, workloads: &[&Workload]) -> Result<Vec<Subject>> {
    let (mut found, namespace) = (Vec::new(), survey.namespace.as_deref());
    let is_expected =
        workloads.iter().any(|workload| !workload.annotations.present_pins().is_empty());
    let query = format!("labelSelector={}", escaped(COPY));
    for (kind, resource) in [("ConfigMap", Resource::CONFIG_MAPS), ("Secret", Resource::SECRETS)] {
        let take =
            |json: &[u8]| found.extend(parse_object(json).map(|copy| Subject::of(kind, &copy)));
        if is_expected {
            survey.list(&resource, namespace, Some(query.clone()), METADATA_LIST, take).await?;
        } else {
            _ = watch::list(
                &survey.api,
                &with_query(&resource.collection(namespace), &query),
                METADATA_LIST,
                take,
            )
            .await;
        }
    }
    Ok(found)
}

fn command(survey: &Survey, words: &[&str]) -> String {
    format!("  {}", survey.flags.kubectl(words))
}
