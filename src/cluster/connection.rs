//! The flags that choose a cluster.

use std::path::PathBuf;

use super::api::Api;
use crate::ops::Result;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, env = "RESTAMP_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, env = "RESTAMP_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    pub async fn connect(&self) -> Result<Api> {
        Ok(Api::connect(self.kubeconfig.clone(), self.context.clone()).await?)
    }
}
