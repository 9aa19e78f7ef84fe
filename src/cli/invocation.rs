//! Being at home in kubectl: as its plugin, and with its order of arguments.

use std::{env, ffi::OsString, path::Path};

use clap::Command;

use crate::{cluster::connection::Connection, model::Name};

/// The flags that kubectl users put before the command, and whether each takes a value.
const LEADING_FLAGS: [(&str, bool); 8] = [
    ("--as-group", true),
    ("--as", true),
    ("-n", true),
    ("--namespace", true),
    ("--context", true),
    ("--kubeconfig", true),
    ("-A", false),
    ("--all-namespaces", false),
];

/// What the user typed to get here, for help and hints.
pub fn program() -> &'static str {
    let path = env::args_os().next().unwrap_or_default();
    if Path::new(&path).file_stem().is_some_and(|name| name == "kubectl-restamp") {
        "kubectl restamp"
    } else {
        "restamp"
    }
}

/// The flags that a printed command must repeat, so that pasting it reaches the same cluster.
#[derive(Default)]
pub struct Flags {
    pub connection: Option<Connection>,
    pub name: Option<Name>,
    pub restamp_namespace: Option<Name>,
}

impl Flags {
    pub fn kubectl(&self, words: &[&str]) -> String {
        self.command("kubectl", words)
    }

    pub fn restamp(&self, words: &[&str]) -> String {
        let given = [("--name", &self.name), ("--restamp-namespace", &self.restamp_namespace)];
        let flags = given.into_iter().filter_map(|(flag, value)| Some([flag, value.as_deref()?]));
        self.command(program(), &words.iter().copied().chain(flags.flatten()).collect::<Vec<_>>())
    }

    fn command(&self, program: &str, words: &[&str]) -> String {
        let mut words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        if let Some(Connection { kubeconfig, context, as_user, as_group }) = &self.connection {
            if let Some(path) = kubeconfig {
                words.extend(["--kubeconfig".into(), path.display().to_string()]);
            }
            let given = [
                ("--context", context.as_slice()),
                ("--as", as_user.as_slice()),
                ("--as-group", as_group),
            ];
            for (flag, values) in given {
                words.extend(values.iter().flat_map(|value| [flag.into(), value.clone()]));
            }
        }
        let quoter = shlex::Quoter::new().allow_nul(true);
        let line = quoter.join(words.iter().map(String::as_str)).expect("only a NUL is refused");
        format!("{program} {line}")
    }
}

/// Makes usage lines and examples use that name.
pub fn named(command: Command) -> Command {
    let rename = |command: Command| match command.get_after_help().map(ToString::to_string) {
        Some(help) => command.after_help(help.replace("  restamp ", &format!("  {} ", program()))),
        None => command,
    };
    rename(command).bin_name(program()).mut_subcommands(rename)
}

/// Turns `restamp -n shop status` into `restamp status -n shop`.
///
/// They cannot be global flags, because `serve` has a `--namespace` with another meaning.
pub fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = arguments.get(at).and_then(|word| word.to_str()) {
        match LEADING_FLAGS.iter().find(|(flag, _)| word.starts_with(flag)) {
            Some((flag, takes_value)) => at += 1 + usize::from(*takes_value && word == *flag),
            None => {
                arguments[1..=at].rotate_right(1);
                break;
            }
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_command_keeps_the_cluster_and_quotes_what_a_shell_would_read() {
        let connection = Connection { context: Some("my prod".into()), ..Connection::default() };
        let flags = Flags {
            connection: Some(connection),
            name: Some("a".into()),
            restamp_namespace: Some("b".into()),
        };
        assert_eq!(
            flags.restamp(&["release", "configmap/cfg-*"]),
            "restamp release 'configmap/cfg-*' --name a --restamp-namespace b --context 'my prod'"
        );
        assert_eq!(flags.kubectl(&["edit"]), "kubectl edit --context 'my prod'");
    }

    #[test]
    fn flags_before_the_command_move_behind_it() {
        for (typed, read) in [
            ("r -n a --context=b -A status -w", "r status -n a --context=b -A -w"),
            ("r -nstatus status", "r status -nstatus"),
            ("r status -n a", "r status -n a"),
            ("r -n", "r -n"),
        ] {
            let words = command_first(typed.split(' ').map(OsString::from).collect());
            assert_eq!(words, read.split(' ').collect::<Vec<_>>());
        }
    }
}
