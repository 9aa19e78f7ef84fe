//! `restamp graph`: from each source to the workloads that read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::ExitCode,
};

use clap::ValueEnum;
use serde::Serialize;

use crate::{
    cli::{
        manifests::{Loader, Role},
        output::{self, Format, Report, Tone, escape},
        reads::Read,
        scope::{Cluster, Scope},
        survey::{Catalog, Presence},
        target::Subject,
        tracking::{TrackingState, TrackingView},
    },
    model::{Name, source_id::SourceId, workload::Workload},
    ops::Result,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  restamp graph -n shop
  restamp graph -A -o dot | dot -Tsvg > config.svg
  restamp graph -f deploy/ -o mermaid      from manifests, with no cluster")]
pub struct Args {
    /// Draw these manifests rather than the cluster: a file, a directory, or - for standard input
    #[arg(short, long, value_name = "PATH", conflicts_with = "selector")]
    filename: Vec<PathBuf>,
    /// Read the directories within directories
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
    #[command(flatten)]
    scope: Scope,
    /// The form of the answer
    #[arg(short, long, default_value = "tree", ignore_case = true)]
    output: Drawing,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Clone, Copy, ValueEnum)]
enum Drawing {
    Tree,
    Dot,
    Mermaid,
    Json,
    Yaml,
}

/// The sources, and the workloads that read each.
#[derive(Serialize)]
struct Graph {
    sources: Vec<Node>,
    #[serde(skip)]
    has_namespaces: bool,
}

#[derive(Serialize)]
struct Node {
    namespace: Name,
    source: String,
    /// Known not to exist.
    missing: bool,
    readers: Vec<Edge>,
}

#[derive(Serialize)]
struct Edge {
    #[serde(flatten)]
    workload: Subject,
    /// Known not to be tracked.
    untracked: bool,
    reads: Vec<Read>,
}

pub async fn run(args: Args) -> Result {
    let (graph, warnings) =
        if args.filename.is_empty() { of_cluster(&args).await? } else { of_files(&args)? };
    match args.output {
        Drawing::Tree => Format::Text.emit(&graph, &warnings)?,
        Drawing::Json => Format::Json.emit(&graph, &warnings)?,
        Drawing::Yaml => Format::Yaml.emit(&graph, &warnings)?,
        Drawing::Dot => output::print_with(&graph.dot(), &warnings)?,
        Drawing::Mermaid => output::print_with(&graph.mermaid(), &warnings)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn of_cluster(args: &Args) -> Result<(Graph, Vec<String>)> {
    let survey = args.scope.survey(&args.cluster).await?;
    let view = TrackingView::read(&survey, &args.cluster);
    let (workloads, view, catalog) =
        tokio::try_join!(survey.workloads(), view, Catalog::read(&survey))?;
    let mut graph = Graph::new(
        &workloads,
        &view,
        |namespace| catalog.within(namespace).collect(),
        |namespace, id| matches!(catalog.find(namespace, id), Presence::Missing),
    );
    graph.has_namespaces = survey.namespace.is_none();
    Ok((graph, survey.finish()))
}

fn of_files(args: &Args) -> Result<(Graph, Vec<String>)> {
    let namespace = args.scope.within.namespace.as_deref().unwrap_or("default");
    let kinds = args.cluster.kinds()?;
    let loader = Loader::new(&kinds, namespace, args.recursive);
    let manifests = loader.read_some(&args.filename)?;
    let (mut workloads, mut sources) = (Vec::new(), BTreeMap::<&str, Vec<SourceId>>::new());
    for ((subject, _), manifest) in &manifests.objects {
        match &manifest.role {
            Role::Workload(kind) => workloads.extend(Workload::reduce(kind, &manifest.object)),
            Role::Source(kind) => sources
                .entry(&subject.namespace)
                .or_default()
                .push(SourceId::new(*kind, &subject.name)),
            Role::Namespace | Role::Generator(_) => {}
        }
    }
    // What the files lack may well be in the cluster.
    let existing = |namespace: &str| sources.get(namespace).into_iter().flatten().collect();
    let graph = Graph::new(&workloads, &TrackingView::default(), existing, |_, _| false);
    Ok((graph, [manifests.doubts.clone(), manifests.warnings.clone()].concat()))
}

impl Graph {
    fn new<'a>(
        workloads: &[Workload],
        view: &TrackingView,
        existing: impl Fn(&str) -> Vec<&'a SourceId>,
        is_missing: impl Fn(&str, &SourceId) -> bool,
    ) -> Self {
        let mut nodes = BTreeMap::new();
        for workload in workloads {
            let (tracking_state, tracking) = view.judge(workload);
            let (namespace, subject) = (&workload.id.namespace, Subject::from(&workload.id));
            for read in Read::all(workload, &tracking, || existing(namespace).into_iter()) {
                let node = nodes.entry((namespace, read.source.clone())).or_insert_with(|| Node {
                    namespace: namespace.clone(),
                    source: read.source.clone(),
                    missing: read.id.as_ref().is_some_and(|id| is_missing(namespace, id)),
                    readers: Vec::new(),
                });
                if node.readers.last().is_none_or(|edge| edge.workload != subject) {
                    let untracked = matches!(tracking_state, TrackingState::Untracked(_));
                    node.readers.push(Edge {
                        workload: subject.clone(),
                        untracked,
                        reads: Vec::new(),
                    });
                }
                let edge = node.readers.last_mut().expect("there is one now");
                edge.reads.push(read);
            }
        }
        let namespaces: BTreeSet<_> = nodes.keys().map(|(namespace, _)| *namespace).collect();
        Self { has_namespaces: namespaces.len() > 1, sources: nodes.into_values().collect() }
    }

    fn label(&self, node: &Node) -> String {
        let missing = if node.missing { " (missing)" } else { "" };
        if self.has_namespaces {
            format!("{}/{}{missing}", node.namespace, node.source)
        } else {
            format!("{}{missing}", node.source)
        }
    }

    /// Nodes go by number, so that names appear only as labels.
    fn draw(
        &self,
        source: impl Fn(&str, &str) -> String,
        workload: impl Fn(&str, &str) -> String,
        edge: impl Fn(&str, &str, &str) -> String,
    ) -> String {
        let (mut text, mut numbers) = (String::new(), BTreeMap::new());
        for (number, node) in self.sources.iter().enumerate() {
            let from = format!("s{number}");
            text += &source(&from, &self.label(node));
            for reader in &node.readers {
                let next = format!("w{}", numbers.len());
                let to = numbers.entry(&reader.workload).or_insert_with(|| {
                    text += &workload(&next, &reader.label());
                    next
                });
                text += &edge(&from, to, &reader.how());
            }
        }
        text
    }

    fn dot(&self) -> String {
        let body = self.draw(
            |id, label| format!("  {id} [shape=note, label={}];\n", escape::dot(label)),
            |id, label| format!("  {id} [shape=box, label={}];\n", escape::dot(label)),
            |from, to, label| format!("  {from} -> {to} [label={}];\n", escape::dot(label)),
        );
        format!("digraph config {{\n  rankdir=LR;\n{body}}}\n")
    }

    fn mermaid(&self) -> String {
        let body = self.draw(
            |id, label| format!("  {id}([{}])\n", escape::mermaid(label)),
            |id, label| format!("  {id}[{}]\n", escape::mermaid(label)),
            |from, to, label| format!("  {from} -->|{}| {to}\n", escape::mermaid(label)),
        );
        format!("flowchart LR\n{body}")
    }
}

impl Edge {
    fn label(&self) -> String {
        format!("{}{}", self.workload, if self.untracked { " (not tracked)" } else { "" })
    }

    fn how(&self) -> String {
        let ways = self.reads.iter().map(|read| format!("{}: {}", read.via, read.key_names(false)));
        Vec::from_iter(BTreeSet::from_iter(ways)).join("; ")
    }
}

impl Report for Graph {
    fn text(&self, _: bool) -> String {
        let mut text = String::new();
        for node in &self.sources {
            text += &if node.missing { Tone::Bad } else { Tone::Strong }.line(self.label(node));
            for (number, edge) in (1..).zip(&node.readers) {
                let branch = if number == node.readers.len() { "└──" } else { "├──" };
                let (label, how) = (Tone::Plain.paint(edge.label()), Tone::Faint.line(edge.how()));
                text += &format!("{branch} {label}  {how}");
            }
        }
        if text.is_empty() {
            "Found no workload that reads a ConfigMap or Secret.\n".into()
        } else {
            text
        }
    }
}
