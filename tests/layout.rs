//! The folders of src import one another in one direction only, as src/lib.rs says.

use std::{fs, path::Path};

use walkdir::WalkDir;

/// Each may import only from those after it.
const LAYERS: [&str; 10] = [
    "cli",
    "serve",
    "agent",
    "webhook",
    "controller",
    "reload",
    "cluster",
    "ops",
    "rules",
    "model",
];

/// The first segment of each path that begins with `crate::`, in a `use` group too.
fn imports(code: &str) -> Vec<&str> {
    let first_word = |text: &'_ str| {
        text.trim_start().find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0)
    };
    let mut found = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut starts = vec![0];
        let mut depth = 0;
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(c, '{' | ',') {
                starts.push(at + 1);
            }
        }
        found.extend(
            starts.into_iter().map(|at| &rest[at..].trim_start()[..first_word(&rest[at..])]),
        );
    }
    found
}

#[test]
fn no_folder_imports_from_one_above_it() {
    assert_eq!(imports("use crate::{a::{b, c}, d::e}; crate::f::g()"), ["", "a", "d", "f"]);
    for (level, folder) in LAYERS.iter().enumerate() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder);
        for entry in WalkDir::new(root).into_iter().map(Result::unwrap) {
            if entry.path().extension().is_some_and(|extension| extension == "rs") {
                let code = fs::read_to_string(entry.path()).unwrap();
                let upward = imports(&code).into_iter().find(|name| LAYERS[..level].contains(name));
                assert_eq!(upward, None, "{}", entry.path().display());
            }
        }
    }
}
