//! Wave's annotations, as of its v0.11.

use serde_json::Value;

use super::{Follow, Peer};
use crate::model::{settings::pattern::Pattern, source_id::SourceKind, text::quoted};

pub const PREFIX: &str = "wave.pusher.com/";
pub const OPT_IN: &str = "wave.pusher.com/update-on-config-change";

pub(super) fn read(peer: &mut Peer, namespace: &str, own: &Value) {
    let is_on = peer.is_exactly_true(own, OPT_IN);
    if own[OPT_IN].is_string() {
        SourceKind::ALL
            .into_iter()
            .for_each(|kind| peer.widen(kind, if is_on { Follow::All } else { Follow::None }));
    }
    for kind in SourceKind::STORED.into_iter().filter(|_| is_on) {
        let extra = peer.list(own, &format!("{PREFIX}extra-{}s", kind.as_str()), |text| match text
            .split_once('/')
        {
            Some((other, _)) if other != namespace => Err(format!(
                "{} is in another namespace, which restamp does not read; copy it into this one",
                quoted(text)
            )),
            Some((_, name)) => Pattern::literal(kind, name),
            None => Pattern::literal(kind, text),
        });
        peer.watch.extend(extra);
    }
}
