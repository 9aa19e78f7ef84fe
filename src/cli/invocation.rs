//! Being at home in kubectl: as its plugin, and with its order of arguments.

use std::{env, ffi::OsString, path::Path};

use clap::Command;

/// The flags that kubectl users put before the command, and whether each takes a value.
const LEADING_FLAGS: [(&str, bool); 6] = [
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
