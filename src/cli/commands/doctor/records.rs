//! Whether changes can be recorded, and their records read.

use serde_json::Value;

use super::{Check, Examined, Verdict, rights};
use crate::{
    cli::records::DEFINITION,
    cluster::resource::Resource,
    model::{
        change::config_change::{INSTALL_CRD, RESTORE_ROLES},
        json::Lenient,
        text::listed,
    },
};

const CLUSTER_ROLES: Resource = Resource::known("rbac.authorization.k8s.io/v1", "clusterroles");
const LOSS: &str = "a new leader gives no change a turn";

pub async fn check(examined: &Examined<'_>) -> Check {
    let resource = Resource::CONFIG_CHANGES;
    let is_served = |group: &Value| {
        group["resources"].items().iter().any(|served| served["name"] == *resource.plural)
    };
    match examined.api.get::<Value>(&resource.root()).await {
        Ok(Some(group)) if is_served(&group) => {}
        Ok(_) => {
            return Verdict::Failed
                .on("records", format!("the CRD {DEFINITION} is not installed, so {LOSS}"))
                .fix(INSTALL_CRD);
        }
        Err(error) => return Check::unknown("records", "discover restamp.dev", &error),
    }
    match rights::refused_on_records(examined).await {
        Ok(refused) if refused.is_empty() => {}
        Ok(refused) => {
            return Verdict::Failed
                .on("records", format!("restamp may not {}, so {LOSS}", listed(refused)))
                .fix(RESTORE_ROLES);
        }
        Err(error) => return Check::unknown("records", "check restamp's rights to them", &error),
    }
    if let Ok(Some(view)) = examined.api.get::<Value>(&CLUSTER_ROLES.object(None, "view")).await
        && !view["rules"].items().iter().any(covers_records)
    {
        return Verdict::Warning
            .on("records", "the view role cannot read ConfigChanges, so teams have no history")
            .fix(RESTORE_ROLES);
    }
    Verdict::Ok.on("records", format!("the CRD {DEFINITION} is installed"))
}

fn covers_records(rule: &Value) -> bool {
    let has = |field: &str, name: &str| {
        rule[field].items().iter().any(|given| given == name || given == "*")
    };
    has("apiGroups", "restamp.dev") && has("resources", "configchanges") && has("verbs", "list")
}
