//! The annotations of Stakater Reloader and Wave, translated into restamp's own terms.
//!
//! They are read as those tools read them, quirks included, so that switching changes no choice.

mod reloader;
mod wave;

use std::sync::{Arc, LazyLock};

use serde_json::Value;

pub use self::{
    reloader::{DOMAIN as RELOADER, source_flag},
    wave::OPT_IN as WAVE_OPT_IN,
};
use super::{Layer, Problem, pattern::Pattern, values::MAX_ITEMS};
use crate::model::{json::Lenient, source_id::SourceKind, text::quoted};

/// All that most of their users say. A layer is larger than the rest of a workload, so they share it.
static OPT_IN: LazyLock<Arc<Layer>> =
    LazyLock::new(|| Arc::new(Layer { enabled: Some(Ok(true)), ..Layer::default() }));

/// Which of a pod's references count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Follow {
    None,
    /// Those to sources that carry Reloader's `match`.
    Matching,
    #[default]
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// The settings that translate one for one.
    pub layer: Arc<Layer>,
    /// These add to restamp's own `watch` and `ignore`.
    pub watch: Vec<Pattern>,
    pub ignore: Vec<Pattern>,
    /// By `SourceKind`; `None` where the annotations say nothing.
    follow: [Option<Follow>; 3],
    opts_in: bool,
}

impl Peer {
    /// `None` if there is no annotation of theirs, as on most workloads.
    pub fn read(
        namespace: &str,
        kind: &str,
        own: &Value,
        of_template: &Value,
    ) -> Option<Box<Self>> {
        let is_theirs = |key: &str| key.contains(RELOADER) || key.starts_with(wave::PREFIX);
        own.pairs().chain(of_template.pairs()).find(|(key, _)| is_theirs(key))?;
        let mut peer = Box::<Self>::default();
        reloader::read(&mut peer, kind, own, of_template);
        wave::read(&mut peer, namespace, own);
        let opts_out = peer.follow == [Some(Follow::None); 3];
        if peer.opts_in && peer.layer.given.is_empty() && peer.layer.problems.is_empty() {
            peer.layer = OPT_IN.clone();
        } else {
            peer.edit().enabled = (peer.opts_in || opts_out).then_some(Ok(peer.opts_in));
        }
        Some(peer)
    }

    /// A workload that opted in with them chose its sources with them, whatever its namespace says.
    pub fn follows(&self, kind: SourceKind) -> Follow {
        self.follow[kind as usize].unwrap_or(if self.opts_in { Follow::None } else { Follow::All })
    }

    fn edit(&mut self) -> &mut Layer {
        Arc::make_mut(&mut self.layer)
    }

    fn widen(&mut self, kind: SourceKind, follow: Follow) {
        self.opts_in |= follow != Follow::None;
        self.follow[kind as usize] = self.follow[kind as usize].max(Some(follow));
    }

    fn warn(&mut self, key: &str, why: &str) {
        self.edit().note(Problem::harmless(format!("{key}: {why}")));
    }

    fn is_exactly_true(&mut self, annotations: &Value, key: &str) -> bool {
        let value = annotations[key].text();
        if !matches!(value, "" | "true" | "false") {
            self.warn(
                key,
                &format!(
                    "{} counts as false, as it did before; only \"true\" turns it on",
                    quoted(value)
                ),
            );
        }
        value == "true"
    }

    fn list(
        &mut self,
        annotations: &Value,
        key: &str,
        item: impl Fn(&str) -> Result<Pattern, String>,
    ) -> Vec<Pattern> {
        let mut items =
            annotations[key].text().split(',').map(str::trim).filter(|text| !text.is_empty());
        let patterns = items
            .by_ref()
            .take(MAX_ITEMS)
            .filter_map(|text| item(text).map_err(|why| self.warn(key, &why)).ok());
        let patterns = patterns.collect();
        if items.next().is_some() {
            self.warn(key, &format!("only the first {MAX_ITEMS} items count"));
        }
        patterns
    }
}

#[cfg(test)]
mod tests;
