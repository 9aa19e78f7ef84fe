//! The baseline for watching: it receives every change to a source, and throws the bytes away.

use futures::future::select_all;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::{Result, api::Api};

pub async fn open(api: &Api) -> Result<[Incoming; 2]> {
    Ok([api.watch_sources("ConfigMap").await?, api.watch_sources("Secret").await?])
}

pub async fn discard(watches: [Incoming; 2]) -> Result<()> {
    let discard = async |mut watch: Incoming| while let Some(Ok(_)) = watch.frame().await {};
    select_all(watches.map(|watch| Box::pin(discard(watch)))).await;
    Err("a watch ended".into())
}
