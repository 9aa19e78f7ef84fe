//! Keeps the CA bundle in the MutatingWebhookConfiguration, whose manifest holds none.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::Error;
use crate::{
    cluster::{
        api::{self, Api, Patch},
        resource::Resource,
    },
    model::{Name, json::Lenient},
    webhook::paths,
};

/// Writes this installation's MutatingWebhookConfiguration.
pub struct Registrar {
    pub api: Api,
    pub name: Name,
    /// Under `--url`, that origin and the entries to register. Otherwise the manifests have
    /// registered them.
    pub webhooks: Option<(String, Vec<Value>)>,
}

/// The bundle in a configuration's first entry that has one.
pub(super) fn published(configuration: &Value) -> Option<Vec<u8>> {
    let mut entries = configuration["webhooks"].items().iter();
    entries
        .find_map(|entry| BASE64_STANDARD.decode(entry["clientConfig"]["caBundle"].as_str()?).ok())
}

impl Registrar {
    /// Reads the configuration. Call it before reading the bundle, so that a replica with an old
    /// bundle loses the compare-and-swap.
    pub(super) async fn read(&self) -> Result<Option<Value>, Error> {
        self.api.get(&self.path()).await.map_err(|error| self.failed(error))
    }

    /// Returns whether the bundle is now in force.
    pub(super) async fn publish(
        &mut self,
        live: Option<Value>,
        bundle: Option<&[u8]>,
    ) -> Result<bool, Error> {
        let bundle = bundle.map(|bundle| json!(BASE64_STANDARD.encode(bundle)));
        let result = match (&self.webhooks, live, bundle) {
            (Some((origin, webhooks)), live, bundle) => {
                let url = format!("{origin}{}", paths::secret_path(&live.unwrap_or_default()));
                self.register(webhooks.clone(), &url, bundle).await
            }
            (None, Some(live), Some(bundle)) => self.set_bundle(&live, &bundle).await,
            (None, ..) => return Ok(false),
        };
        result.map_err(|error| self.failed(error))?;
        // Registering again on every change would fight a replica that has other flags.
        self.webhooks = None;
        Ok(true)
    }

    async fn register(
        &self,
        mut webhooks: Vec<Value>,
        url: &str,
        bundle: Option<Value>,
    ) -> Result<(), api::Error> {
        for webhook in &mut webhooks {
            webhook["clientConfig"] = json!({"url": url});
            if let Some(bundle) = &bundle {
                webhook["clientConfig"]["caBundle"] = bundle.clone();
            }
        }
        let configuration = json!({
            "apiVersion": Resource::WEBHOOKS.api_version,
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.name, "labels": {"app.kubernetes.io/managed-by": "restamp"}},
            "webhooks": webhooks,
        });
        self.api.patch(&self.path(), Patch::Apply, &configuration).await.map(drop)
    }

    async fn set_bundle(&self, live: &Value, bundle: &Value) -> Result<(), api::Error> {
        let entries = live["webhooks"].items().iter().enumerate();
        let mut patch: Vec<Value> = entries
            // Helm may own the bundle of an upgrade entry, and a change to it would show as drift.
            .filter(|(_, webhook)| !paths::is_switched_off(webhook))
            .filter(|(_, webhook)| webhook["clientConfig"]["caBundle"] != *bundle)
            .map(|(at, _)| json!({"op": "add", "path": format!("/webhooks/{at}/clientConfig/caBundle"), "value": bundle}))
            .collect();
        if !patch.is_empty() {
            let version = &live["metadata"]["resourceVersion"];
            patch.push(
                json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}),
            );
            self.api.patch(&self.path(), Patch::Json, &json!(patch)).await?;
            tracing::info!(configuration = self.name.as_str(), "published the CA bundle");
        }
        Ok(())
    }

    fn path(&self) -> String {
        Resource::WEBHOOKS.object(None, &self.name)
    }

    fn failed(&self, error: api::Error) -> Error {
        Error::Api(format!("MutatingWebhookConfiguration {}", self.name), error)
    }
}
