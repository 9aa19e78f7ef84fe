//! One request's way through the proxy.

use std::{
    future::pending,
    sync::{Arc, atomic::Ordering},
};

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;

use tokio::sync::broadcast::Receiver;

use super::{
    ApiRequest, Fault, Mishap, Rule, Shared,
    wire::{Encoding, status},
};
use crate::server::HangUp;

impl Shared {
    pub(super) async fn relay(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, HangUp> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let seen = ApiRequest::parse(&head.method, &head.uri);
        let mishaps = self.mishaps.subscribe();
        self.requests.lock().push(seen.clone());

        let rule = self.rule_for(&seen);
        if let Some(rule) = &rule {
            match rule.fault {
                Fault::Status(code) => return refusal(code),
                Fault::HangUp => return Err("injected".into()),
                Fault::Delay(delay) => tokio::time::sleep(delay).await,
                Fault::Hold | Fault::Partition => self.while_any(|r| Arc::ptr_eq(r, rule)).await,
                Fault::LoseAnswer | Fault::HoldEvents | Fault::Rewrite(..) => {}
            }
        }

        head.uri = format!("{}{}", self.upstream.url, head.uri).parse()?;
        head.headers.remove(header::HOST);
        if self.only_json.load(Ordering::Relaxed) && is_protobuf(head.headers.get(header::ACCEPT)) {
            head.headers.remove(header::ACCEPT);
        }
        let answer = self.upstream.http.request(Request::from_parts(head, Full::new(body))).await?;
        match rule.map(|rule| rule.fault) {
            Some(Fault::LoseAnswer) => return Err("injected".into()),
            Some(fault @ Fault::Rewrite(..)) if seen.verb != "watch" => {
                let (mut head, body) = answer.into_parts();
                head.headers.remove(header::CONTENT_LENGTH);
                let body = rewritten(body.collect().await?.to_bytes(), fault);
                return Ok(Response::from_parts(head, body.into()));
            }
            _ => {}
        }
        if seen.verb != "watch" || !answer.status().is_success() {
            return Ok(answer.map(Body::new));
        }
        let encoding = match is_protobuf(answer.headers().get(header::CONTENT_TYPE)) {
            true => Encoding::Protobuf,
            false => Encoding::Json,
        };
        Ok(answer.map(|upstream| {
            let watch =
                OpenWatch { shared: self, seen, upstream, encoding, mishaps, partial: Vec::new() };
            Body::from_stream(futures::stream::unfold(Some(watch), OpenWatch::step))
        }))
    }

    fn rule_for(&self, request: &ApiRequest) -> Option<Arc<Rule>> {
        let rules = self.rules.borrow().clone();
        rules.into_iter().find(|rule| {
            let hit = |hits| (hits < rule.limit).then_some(hits + 1);
            rule.fault != Fault::HoldEvents
                && (rule.matches)(request)
                && rule.hits.fetch_update(Ordering::Relaxed, Ordering::Relaxed, hit).is_ok()
        })
    }

    async fn while_any(&self, blocks: impl Fn(&Arc<Rule>) -> bool) {
        let _ = self.rules.subscribe().wait_for(|rules| !rules.iter().any(&blocks)).await;
    }
}

struct OpenWatch {
    shared: Arc<Shared>,
    seen: ApiRequest,
    upstream: Incoming,
    encoding: Encoding,
    mishaps: Receiver<Mishap>,
    /// Only whole events are passed on, so that an injected one never lands inside another.
    partial: Vec<u8>,
}

impl OpenWatch {
    async fn step(state: Option<Self>) -> Option<(Result<Bytes, HangUp>, Option<Self>)> {
        let mut watch = state?;
        let Self { shared, seen, upstream, encoding, mishaps, partial } = &mut watch;
        let events = async {
            let events = whole_events(upstream, *encoding, partial).await;
            let holds = |fault| matches!(fault, Fault::HoldEvents | Fault::Partition);
            shared.while_any(|rule| holds(rule.fault) && (rule.matches)(seen)).await;
            let rules = shared.rules.borrow().clone();
            let faults = rules.iter().filter(|rule| (rule.matches)(seen)).map(|rule| rule.fault);
            Some(events?.map(|events| faults.fold(events, rewritten)))
        };
        let mishap = tokio::select! {
            biased;
            Ok(mishap) = mishaps.recv() => mishap,
            events = events => return Some((events?, Some(watch))),
        };
        match mishap {
            Mishap::Stall => pending().await,
            Mishap::Drop => Some((Err("injected".into()), None)),
            Mishap::Expire => Some((Ok(watch.encoding.expiry()), None)),
        }
    }
}

async fn whole_events(
    body: &mut Incoming,
    encoding: Encoding,
    partial: &mut Vec<u8>,
) -> Option<Result<Bytes, HangUp>> {
    loop {
        match body.frame().await? {
            Ok(frame) => partial.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(error) => return Some(Err(error.into())),
        }
        if let end @ 1.. = encoding.end_of_last_event(partial) {
            let rest = partial.split_off(end);
            return Some(Ok(std::mem::replace(partial, rest).into()));
        }
    }
}

fn is_protobuf(media_type: Option<&HeaderValue>) -> bool {
    media_type
        .is_some_and(|name| name.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf"))
}

fn rewritten(body: Bytes, fault: Fault) -> Bytes {
    match fault {
        Fault::Rewrite(from, to) => String::from_utf8_lossy(&body).replace(from, to).into(),
        _ => body,
    }
}

fn refusal(code: u16) -> Result<Response<Body>, HangUp> {
    let mut response = Response::builder().status(code);
    if code == StatusCode::TOO_MANY_REQUESTS {
        response = response.header(header::RETRY_AFTER, "1");
    }
    let response = response.header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(status(code).to_string().into())?)
}
