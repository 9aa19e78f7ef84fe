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

/// Likewise for the folders of src/model. The files beside them may import from none.
const MODEL: [&str; 5] = ["change", "lease", "workload", "source", "settings"];

/// The first segment of each path that begins with `root`, in a `use` group too.
fn imports<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let first_word = |text: &'_ str| {
        text.trim_start().find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0)
    };
    let mut found = Vec::new();
    for rest in code.split(root).skip(1) {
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

/// Checks the files under `path`, without their tests.
fn assert_none_imported(path: &Path, roots: &[&str], above: &[&str]) {
    for entry in WalkDir::new(path).into_iter().map(Result::unwrap) {
        let name = entry.file_name().to_str().unwrap();
        if name.ends_with(".rs") && !["tests.rs", "fixtures.rs"].contains(&name) {
            let code = fs::read_to_string(entry.path()).unwrap();
            let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let mut imported = roots.iter().flat_map(|root| imports(code, root));
            assert_eq!(imported.find(|name| above.contains(name)), None, "{entry:?}");
        }
    }
}

#[test]
fn no_folder_imports_from_one_above_it() {
    let found = imports("use crate::{a::{b, c}, d::e}; crate::f::g()", "crate::");
    assert_eq!(found, ["", "a", "d", "f"]);
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (level, folder) in LAYERS.iter().enumerate() {
        assert_none_imported(&src.join(folder), &["crate::"], &LAYERS[..level]);
    }
    for entry in fs::read_dir(src.join("model")).unwrap().map(Result::unwrap) {
        match MODEL.iter().position(|folder| entry.file_name() == *folder) {
            Some(level) => assert_none_imported(&entry.path(), &["model::"], &MODEL[..level]),
            None => assert_none_imported(&entry.path(), &["model::", "super::"], &MODEL),
        }
    }
}
