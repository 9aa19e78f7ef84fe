//! The flags that say where a command looks.

use std::path::PathBuf;

use super::{
    installation::{Installation, Lease},
    invocation::Flags,
    survey::Survey,
};
use crate::{
    cluster::{api::Api, connection::Connection},
    model::{Name, settings::values, text::quoted, workload::kinds::Kinds},
    ops::Result,
    serve::load_kinds,
};

/// A cluster, and the restamp in it.
#[derive(clap::Args)]
pub struct Cluster {
    #[command(flatten)]
    pub connection: Connection,
    /// The installation, as in `serve --name` [default: whichever is registered]
    #[arg(long, env = "RESTAMP_NAME", value_parser = object_name, help_heading = "Cluster")]
    pub name: Option<Name>,
    /// restamp's own namespace [default: found from its webhook or Lease, else restamp-system]
    #[arg(long, env = "RESTAMP_NAMESPACE", value_name = "NAME", value_parser = object_name,
        help_heading = "Cluster")]
    pub restamp_namespace: Option<Name>,
    /// More kinds of workload, as in `serve --kinds-file`
    #[arg(long, env = "RESTAMP_KINDS_FILE", value_name = "FILE", help_heading = "Cluster")]
    kinds_file: Option<PathBuf>,
}

impl Cluster {
    pub fn kinds(&self) -> Result<Kinds> {
        load_kinds(self.kinds_file.as_deref())
    }

    /// Where an installation keeps its own objects: as given, else as its webhook or its Lease shows.
    pub async fn home(
        &self,
        api: &Api,
        name: &str,
        registered: Option<&Installation>,
    ) -> Option<Name> {
        let shown =
            registered.map(|found| &found.policy.own_namespace).filter(|own| !own.is_empty());
        match self.restamp_namespace.as_ref().or(shown) {
            Some(namespace) => Some(namespace.clone()),
            None => Some(Lease::find(api, Some(name)).await.ok()?.pop()?.namespace),
        }
    }

    /// With no namespace, of the whole cluster.
    pub async fn survey(&self, namespace: Option<Name>) -> Result<Survey> {
        let mut survey =
            Survey::new(self.connection.connect().await?, self.kinds()?, namespace, None);
        survey.flags = Flags {
            connection: Some(self.connection.clone()),
            name: self.name.clone(),
            restamp_namespace: self.restamp_namespace.clone(),
        };
        Ok(survey)
    }
}

/// One namespace.
#[derive(clap::Args)]
pub struct Within {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_parser = object_name)]
    pub namespace: Option<Name>,
}

impl Within {
    /// Also returns the namespace.
    pub async fn survey(&self, cluster: &Cluster) -> Result<(Survey, Name)> {
        let mut survey = cluster.survey(None).await?;
        let namespace = self.namespace.clone().unwrap_or(survey.api.default_namespace().into());
        survey.namespace = Some(namespace.clone());
        Ok((survey, namespace))
    }
}

/// The workloads of one namespace or of all.
#[derive(clap::Args)]
pub struct Scope {
    #[command(flatten)]
    pub within: Within,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only workloads with these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

impl Scope {
    pub async fn survey(&self, cluster: &Cluster) -> Result<Survey> {
        let (mut survey, _) = self.within.survey(cluster).await?;
        if self.all_namespaces {
            survey.namespace = None;
        }
        survey.selector = self.selector.clone();
        Ok(survey)
    }
}

pub fn object_name(text: &str) -> Result<Name, String> {
    let name = values::trimmed(text).to_ascii_lowercase();
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    is_valid
        .then(|| name.into())
        .ok_or_else(|| format!("{} is not a Kubernetes name", quoted(text)))
}
