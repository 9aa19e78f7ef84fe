//! A server of files on loopback, in the place of a metrics service or Flux's source-controller.

use axum::{Router, extract::Path, routing::get};
use restamp_testkit::{Scratch, block_on, runtime};
use tokio::net::TcpListener;

/// Serves a directory until the tests end, and returns its URL.
pub fn serve(directory: &Scratch) -> String {
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let root = directory.path().to_owned();
    let read =
        async move |Path(name): Path<String>| std::fs::read(root.join(name)).unwrap_or_default();
    runtime().spawn(axum::serve(listener, Router::new().route("/{name}", get(read))).into_future());
    url
}
