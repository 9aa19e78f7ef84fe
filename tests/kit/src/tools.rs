//! Outside programs, installed on first use by `tools.sh`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use parking_lot::Mutex;

use crate::run;

/// The environment in which a Go program does its work in the least processor time: no second
/// thread spins or is woken, garbage is collected less often, and neither stacks nor the heap are
/// given back only to be asked for again.
pub const FRUGAL_GO: [(&str, &str); 3] = [
    ("GOMAXPROCS", "1"),
    ("GOGC", "400"),
    ("GODEBUG", "gcshrinkstackoff=1,madvdontneed=0,asyncpreemptoff=1"),
];

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the kit is in tests/kit")
}

/// The path of a tool in the table of `tests/kit/tools.sh`, such as `helm` or `kubectl`.
pub fn tool(name: &str) -> PathBuf {
    static FOUND: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    if let Some(path) = FOUND.lock().get(name) {
        return path.clone();
    }
    let script = repository().join("tests/kit/tools.sh");
    let path = PathBuf::from(run(Command::new(script).arg(name), "").ok().trim_end());
    FOUND.lock().insert(name.to_owned(), path.clone());
    path
}
