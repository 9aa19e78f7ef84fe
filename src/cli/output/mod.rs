//! Writing answers: results on standard output, warnings and progress on standard error.
//!
//! Text from clusters and files reaches a terminal only through [`Tone::paint`] or a [`Table`].

pub mod escape;
mod table;

use std::{
    io::{self, ErrorKind, Write},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

pub use self::table::{Cell, Table};
use crate::{
    model::change::status::{WaitReason, Waiting},
    ops::Result,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Wide,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Output {
    /// The form of the answer
    #[arg(short = 'o', long = "output", default_value = "text", ignore_case = true)]
    pub format: Format,
}

/// A command's result, which can be printed as text, JSON or YAML.
pub trait Report: Serialize {
    fn text(&self, is_wide: bool) -> String;
}

impl Format {
    /// `warnings` say what the answer lacks. Programs find them in the document as well.
    pub fn emit(self, report: &impl Report, warnings: &[String]) -> Result<()> {
        #[derive(Serialize)]
        struct Document<'a, R> {
            #[serde(flatten)]
            report: &'a R,
            warnings: &'a [String],
        }
        let document = Document { report, warnings };
        let text = match self {
            Self::Text | Self::Wide => report.text(self == Self::Wide),
            Self::Json => serde_json::to_string_pretty(&document)? + "\n",
            Self::Yaml => serde_saphyr::to_string(&document)?,
        };
        print_with(&text, warnings)
    }
}

/// The meaning of a piece of text, which sets its colour.
#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn paint(self, text: impl AsRef<str>) -> String {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{}{style:#}", escape::terminal(text.as_ref()))
    }

    pub fn line(self, text: impl AsRef<str>) -> String {
        self.paint(text) + "\n"
    }
}

/// Returns whether anyone still reads: `| head` is no error. Colours are dropped off a terminal.
pub fn print(text: &str) -> io::Result<bool> {
    let mut stdout = anstream::stdout().lock();
    let written = match stdout.current_choice() {
        // In one write: the stream would make one for each stretch between two colours.
        anstream::ColorChoice::Never => {
            stdout.write_all(anstream::adapter::strip_str(text).to_string().as_bytes())
        }
        _ => stdout.write_all(text.as_bytes()),
    };
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true),
    }
}

pub fn print_with(text: &str, warnings: &[String]) -> Result<()> {
    print(text)?;
    warn(warnings);
    Ok(())
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        complain(Tone::Warning, "warning:", warning);
    }
}

pub fn complain(tone: Tone, label: &str, message: &str) {
    _ = writeln!(anstream::stderr(), "{} {}", tone.paint(label), escape::terminal(message));
}

/// Drawn on a terminal only, and wiped when dropped.
pub fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("templates are constants");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

/// `1 pod`, `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `5m ago` or `in 3h`, or with `is_exact` the time itself.
pub fn when(time: Timestamp, is_exact: bool) -> String {
    match Timestamp::now().as_second() - time.as_second() {
        _ if is_exact => format!("{time:.0}"),
        // A clock that is a moment ahead is not worth showing.
        past @ -1.. => format!("{} ago", span(past.max(0))),
        future => format!("in {}", span(-future)),
    }
}

/// The words to add to the wait for a first pod that is soaking.
pub fn time_left(waiting: Option<&Waiting>) -> String {
    let until = waiting.filter(|it| it.reason == WaitReason::FirstPod).and_then(|it| it.until);
    let seconds = until.map(|until| (until.as_second() - Timestamp::now().as_second()).max(0));
    seconds.map(|seconds| format!(", {} left", span(seconds))).unwrap_or_default()
}

fn span(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7_200 => format!("{}m", seconds / 60),
        7_200..172_800 => format!("{}h", seconds / 3_600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// A plain enum's name in JSON, so that people and programs read the same word.
pub fn word(variant: &impl Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|name| name.as_str().map(String::from))
        .unwrap_or_default()
}
