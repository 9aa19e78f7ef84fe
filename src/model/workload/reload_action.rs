//! The `reload` and `reload.CONTAINER` annotations.

use std::{collections::BTreeMap, fmt, str::FromStr};

use crate::model::{
    Name,
    names::PREFIX,
    text::{clipped, one_line, quoted},
};

const MAX_BYTES: usize = 4096;
const FORMS: &str = "write `signal HUP`, `exec nginx -s reload` or `http POST :9090/-/reload`";
const METHODS: [&str; 4] = ["POST", "GET", "PUT", "PATCH"];
/// They mean something only to a shell, so whoever writes one expects a shell.
const SHELL_OPERATORS: [&str; 8] = ["&&", "||", "|", "&", ">", ">>", "<", "2>&1"];

/// What makes a program read its config again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReloadAction {
    Signal(Signal),
    /// A program and its arguments; never empty.
    Exec(Vec<String>),
    Http(Endpoint),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Hup,
    Int,
    Quit,
    Usr1,
    Usr2,
    Term,
    Winch,
}

/// A request with no host: it can only go to the pod that asked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub method: &'static str,
    pub port: Port,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Port {
    Number(u16),
    Named(Name),
}

impl ReloadAction {
    /// Whether the container is expected to exit and be started again.
    pub fn restarts(&self) -> bool {
        matches!(self, Self::Signal(Signal::Term | Signal::Int | Signal::Quit))
    }
}

impl FromStr for ReloadAction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes; put it in a script"));
        }
        let text = unwrapped(text);
        let (verb, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match verb.trim_end_matches(':').to_ascii_lowercase().as_str() {
            "signal" => rest.trim().parse().map(Self::Signal),
            "exec" => command(rest).map(Self::Exec),
            "http" => endpoint(rest).map(Self::Http),
            _ => Err(format!("{} is not an action; {FORMS}", quoted(verb))),
        }
    }
}

/// A command's arguments are left out: people put passwords in them.
impl fmt::Display for ReloadAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(signal) => write!(f, "signal {}", signal.name()),
            Self::Exec(command) => write!(f, "exec {}", one_line(&clipped(&command[0], 64))),
            Self::Http(Endpoint { method, port, path }) => {
                let path = clipped(path.split('?').next().unwrap_or_default(), 64);
                match port {
                    Port::Number(port) => write!(f, "http {method} :{port}{path}"),
                    Port::Named(port) => write!(f, "http {method} :{port}{path}"),
                }
            }
        }
    }
}

impl Signal {
    const ALL: [Self; 7] =
        [Self::Hup, Self::Int, Self::Quit, Self::Usr1, Self::Usr2, Self::Term, Self::Winch];

    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// On Linux.
    pub fn number(self) -> u8 {
        self.row().1
    }

    fn row(self) -> (&'static str, u8) {
        match self {
            Self::Hup => ("HUP", 1),
            Self::Int => ("INT", 2),
            Self::Quit => ("QUIT", 3),
            Self::Usr1 => ("USR1", 10),
            Self::Usr2 => ("USR2", 12),
            Self::Term => ("TERM", 15),
            Self::Winch => ("WINCH", 28),
        }
    }
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.to_ascii_uppercase();
        let name = upper.trim_start_matches('-').trim_start_matches("SIG");
        if matches!(name, "KILL" | "9") {
            return Err("a container's first process ignores KILL from inside; use TERM".into());
        }
        let is_meant = |signal: &Self| signal.name() == name || name.parse() == Ok(signal.number());
        Self::ALL.into_iter().find(is_meant).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            format!("{} is not a signal to reload with; use one of {known}", quoted(text))
        })
    }
}

/// Drops spaces, a BOM, and quotes around the whole. A last argument keeps its own.
fn unwrapped(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(text, str::trim)
}

fn command(text: &str) -> Result<Vec<String>, String> {
    // shlex would make an empty argument of a continued line.
    let text = text.replace("\r\n", "\n").replace("\\\n", "");
    let words = shlex::split(&text).ok_or("its command has an unclosed quote; close it")?;
    let is_operator = |word: &&String| {
        SHELL_OPERATORS.contains(&word.as_str()) && text.split_whitespace().any(|raw| raw == *word)
    };
    if let Some(operator) = words.iter().find(is_operator) {
        return Err(format!("no shell reads its {}; write `exec sh -c '...'`", quoted(operator)));
    }
    if text.contains('\0') || words.first().is_none_or(String::is_empty) {
        return Err("it names no program; write `exec nginx -s reload`".into());
    }
    Ok(words)
}

fn endpoint(text: &str) -> Result<Endpoint, String> {
    const FORM: &str = "write `http POST :9090/-/reload`";
    let (method, target) = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [target] => ("POST", target),
        [method, target] => (method, target),
        _ => return Err(format!("it needs a method, and a port with a path; {FORM}")),
    };
    let method =
        METHODS.into_iter().find(|known| known.eq_ignore_ascii_case(method)).ok_or_else(|| {
            format!("{} is not a method; use one of {}", quoted(method), METHODS.join(", "))
        })?;
    let target = target.strip_prefix(':').ok_or_else(|| {
        format!("the request always goes to the pod itself, so start with its port; {FORM}")
    })?;
    let (port, path) = target.find('/').map_or((target, "/"), |slash| target.split_at(slash));
    let is_name = port.len() <= 15
        && port.bytes().any(|c| c.is_ascii_alphabetic())
        && port.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
    let port = match port.parse() {
        Ok(number @ 1..) => Port::Number(number),
        _ if is_name => Port::Named(port.to_ascii_lowercase().into()),
        _ => return Err(format!("{} is neither a port's number nor its name", quoted(port))),
    };
    if !path.bytes().all(|c| c.is_ascii_graphic() && !b"\"#<>\\^`{|}".contains(&c)) {
        return Err("its path has a character that a URL cannot hold; percent-encode it".into());
    }
    Ok(Endpoint { method, port, path: path.into() })
}

/// Whether an annotation's name, after the prefix, is `reload` or `reload.CONTAINER`.
pub fn is_action_key(name: &str) -> bool {
    name.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case("reload"))
}

/// The actions of one pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReloadActions {
    default: Option<ReloadAction>,
    by_container: BTreeMap<Name, ReloadAction>,
}

impl ReloadActions {
    /// The error names the first bad annotation and its fix.
    pub fn parse<'a>(
        annotations: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, String> {
        let mut actions = Self::default();
        for (key, value) in annotations {
            let lower = key.to_ascii_lowercase();
            let Some(name) = lower.strip_prefix(PREFIX).filter(|name| is_action_key(name)) else {
                continue;
            };
            let action = value.parse().map_err(|why| format!("{}: {why}", one_line(key)))?;
            match name.split_once('.') {
                Some((_, container)) => actions.by_container.insert(container.into(), action),
                None => actions.default.replace(action),
            };
        }
        Ok(actions)
    }

    pub fn of(&self, container: &str) -> Option<&ReloadAction> {
        self.by_container.get(container).or(self.default.as_ref())
    }
}
