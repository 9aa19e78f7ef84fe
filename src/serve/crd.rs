//! Installs the ConfigChange definition for `serve --url`, which runs without manifests.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::cluster::{
    api::{Api, Error, Patch},
    resource::Resource,
};

const DEFINITION: &str = include_str!("crd.yaml");
const DEFINITIONS: Resource =
    Resource::known("apiextensions.k8s.io/v1", "customresourcedefinitions");
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const SERVED_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns once records can be written. After a failure, the controller waits for the definition.
pub async fn install(api: &Api) {
    let result = match apply(api).await {
        Ok(()) => timeout(SERVED_TIMEOUT, until_served(api)).await.map_err(|_| Error::Timeout),
        // Somebody with more rights has installed it.
        Err(error) if error.is(403) && is_served(api).await => Ok(()),
        Err(error) => Err(error),
    };
    if let Err(error) = result {
        tracing::error!(
            %error,
            "cannot install the ConfigChange CRD; apply manifests/base/crd.yaml"
        );
    }
}

/// Leaves alone a definition that Helm or kustomize keeps, whose next upgrade would conflict.
async fn apply(api: &Api) -> Result<(), Error> {
    let mut definition = definition();
    let path = DEFINITIONS.object(None, "configchanges.restamp.dev");
    let found = api.get::<Value>(&path).await?;
    if found.is_some_and(|found| found["metadata"]["labels"][MANAGED_BY] != "restamp") {
        return Ok(());
    }
    definition["metadata"]["labels"] = json!({MANAGED_BY: "restamp"});
    api.patch(&path, Patch::Apply, &definition).await.map(drop)
}

fn definition() -> Value {
    serde_saphyr::from_str(DEFINITION).expect("a test parses it")
}

async fn until_served(api: &Api) {
    while !is_served(api).await {
        sleep(Duration::from_millis(50)).await;
    }
}

/// Asks discovery, which takes no rights.
async fn is_served(api: &Api) -> bool {
    matches!(api.get_bytes(&Resource::CONFIG_CHANGES.root()).await, Ok(Some(_)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{change::config_change::ConfigChange, json::Lenient};

    /// A value with every field of the schema, and none at its default.
    fn filled(schema: &Value) -> Value {
        match schema["type"].text() {
            _ if schema["example"].is_string() => schema["example"].clone(),
            "object" => {
                let fields = schema["properties"].as_object().unwrap().iter();
                fields.map(|(name, schema)| (name.clone(), filled(schema))).collect()
            }
            "array" => json!([filled(&schema["items"])]),
            "integer" => json!(1),
            "boolean" => json!(true),
            _ if schema["format"] == "date-time" => json!("2027-01-31T08:00:00Z"),
            // Also a valid id.
            _ => json!("abcdefgh"),
        }
    }

    #[test]
    fn the_schema_and_the_type_have_the_same_fields() {
        let mut record = filled(&definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        record["metadata"] = json!({"namespace": "shop", "name": "a"});
        let parsed: ConfigChange = serde_json::from_value(record.clone()).unwrap();
        assert_eq!(json!(parsed), record);
    }
}
