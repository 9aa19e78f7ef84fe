//! The flags that choose a cluster, and the client that they lead to.

use std::{fmt::Display, path::PathBuf};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::api::Api;
use crate::{
    model::text::one_line,
    ops::{Result, proxy},
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, env = "RESTAMP_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, env = "RESTAMP_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
}

impl Connection {
    pub async fn connect(&self) -> Result<Api> {
        let is_implicit = self.kubeconfig.is_none() && self.context.is_none();
        let mut config = match self.read_kubeconfig().await {
            Ok(config) => config,
            Err(KubeconfigError::ParseNoProxy(_)) => {
                return Err("NO_PROXY has an entry that cannot be read, such as an empty one after a trailing comma; remove it".into());
            }
            Err(error) => {
                Config::incluster().ok().filter(|_| is_implicit).ok_or_else(|| unusable(&error))?
            }
        };
        if self.as_user.is_some() {
            config.auth_info.impersonate = self.as_user.clone();
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Api::new(config).map_err(|error| {
            if format!("{error:?}").contains("UnsupportedCertVersion") {
                return "the kubeconfig's client certificate is X.509 version 1, which restamp cannot use; issue a version 3 one, or use a token".into();
            }
            unusable(&error).into()
        })
    }

    async fn read_kubeconfig(&self) -> Result<Config, KubeconfigError> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let clusters = file
            .clusters
            .iter()
            .filter_map(|named| named.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok());
        let own_proxies: Vec<http::Uri> = clusters.collect();
        let mut config = Config::from_custom_kubeconfig(file, &options).await?;
        if config.proxy_url.as_ref().is_none_or(|proxy| !own_proxies.contains(proxy)) {
            config.proxy_url = proxy::for_url(&config.cluster_url).map(|(uri, _)| uri);
        }
        Ok(config)
    }
}

/// A YAML error goes on to quote the file, credentials and all, so only its first line is kept.
fn unusable(error: &dyn Display) -> String {
    let why = one_line(error.to_string().lines().next().unwrap_or_default());
    format!(
        "no usable cluster configuration: {why}; set KUBECONFIG or --kubeconfig, or run in a pod"
    )
}
