//! Where an installation's pause ConfigMaps are, and which of them the user may write.

use serde_json::{Value, json};

use crate::{
    cli::{
        bulletins::Bulletins,
        installation::{DEFAULT_NAME, Installation},
        scope::Cluster,
        survey::{Survey, failure},
    },
    cluster::{api::Api, resource::Resource},
    model::{Name, change::brake::config_map_name},
    ops::Result,
};

const ACCESS_REVIEWS: Resource =
    Resource::known("authorization.k8s.io/v1", "selfsubjectaccessreviews");

pub struct Location {
    pub installation: Name,
    /// restamp's namespace, which has the administrator's ConfigMap.
    pub home: Name,
    /// The survey's namespace, if the user may not write the administrator's ConfigMap.
    pub team: Option<Name>,
}

impl Location {
    pub async fn find(survey: &Survey, cluster: &Cluster) -> Result<Self> {
        let (installation, home) = installation(survey, cluster).await?;
        let mut team = None;
        if !may_write(&survey.api, &home, &installation).await? {
            team = survey.namespace.clone();
        }
        Ok(Self { installation, home, team })
    }
}

/// Its name and its namespace. A pause in the wrong place would stop nothing, so a guess gets a warning.
async fn installation(survey: &Survey, cluster: &Cluster) -> Result<(Name, Name)> {
    let (api, name) = (&survey.api, cluster.name.as_deref());
    if let (Some(name), Some(namespace)) = (name, &cluster.restamp_namespace) {
        return Ok((name.into(), namespace.clone()));
    }
    let registered = match Installation::find(api, name).await {
        Ok(found) => Some(Installation::sole(found)?),
        Err(error) if error.is(403) => None,
        Err(error) => return Err(failure(api, "look for restamp", &error).into()),
    };
    let installation = registered.as_ref().and_then(Option::as_ref);
    let name = name.or(installation.map(|found| found.name.as_str())).unwrap_or(DEFAULT_NAME);
    if let Some(namespace) = cluster.home(api, name, installation).await {
        return Ok((name.into(), namespace));
    }
    let fix = "say where it is with --restamp-namespace and --name";
    if matches!(registered, Some(None)) {
        return Err(format!("found no restamp in this cluster; {fix}").into());
    }
    let bulletins = Bulletins::read(survey).await;
    let (name, home) = bulletins.installation(cluster);
    if !bulletins.all().any(|posted| posted.bulletin.installation == name) {
        survey.warn(format!("restamp is taken to be {name} in {home}; if it is not, {fix}"));
    }
    Ok((name, home))
}

/// Whether the user may write the installation's pause ConfigMap in this namespace.
pub async fn may_write(api: &Api, namespace: &str, installation: &str) -> Result<bool> {
    let review = json!({
        "apiVersion": ACCESS_REVIEWS.api_version,
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {
            "verb": "patch",
            "resource": "configmaps",
            "namespace": namespace,
            "name": config_map_name(installation),
        }},
    });
    let answer = api.create::<Value>(&ACCESS_REVIEWS.collection(None), &review).await;
    let answer = answer.map_err(|error| failure(api, "check your rights", &error))?;
    Ok(answer["status"]["allowed"] == true)
}
