//! Finding manifest files and reading them as text.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs::UTF_8;
use walkdir::WalkDir;

use super::{LineError, is_stdin};
use crate::ops::Result;

/// The limit on the total size of the files that one flag names.
pub const MAX_BYTES: usize = 64 << 20;
pub const STDIN: &str = "-";
pub const KUSTOMIZE: &str = "is for kustomize; pipe `kubectl kustomize` into -f -";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The files that a path stands for, in the order in which kubectl would apply them.
pub fn expand(path: &Path, is_recursive: bool, doubts: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
    let walk = walk.max_depth(if is_recursive { usize::MAX } else { 1 });
    let (mut files, mut has_directories) = (Vec::new(), false);
    for entry in walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden()) {
        let entry = entry.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let file = entry.path();
        let has_extension =
            |wanted| file.extension().is_some_and(|e| e.eq_ignore_ascii_case(wanted));
        if file.is_dir() {
            has_directories = true;
            continue;
        }
        // What kustomize makes of a folder has little to do with the files in it.
        if file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization")) {
            return Err(format!("{} {KUSTOMIZE}", file.display()).into());
        }
        if EXTENSIONS.into_iter().any(has_extension) {
            files.push(file.to_owned());
        }
    }
    if has_directories && !is_recursive {
        doubts.push(format!("the directories in {} are not read; add -R", path.display()));
    }
    Ok(files)
}

pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Reads a file and subtracts its size from `allowance`. It stops reading when that runs out.
pub fn read(path: &Path, allowance: &mut usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = *allowance as u64 + 1;
    let read = if is_stdin(path) {
        io::stdin().take(limit).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    if let Err(error) = read {
        if path.to_string_lossy().contains("://") {
            return Err("URLs are not fetched; download the file and pipe it into -f -".into());
        }
        return Err(format!("cannot read {}: {error}", name_of(path)).into());
    }
    *allowance = allowance.checked_sub(bytes.len()).ok_or_else(|| {
        let (name, limit) = (name_of(path), MAX_BYTES >> 20);
        format!("{name}: the manifests pass the limit of {limit} MiB; give fewer at a time")
    })?;
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, LineError> {
    let (text, encoding, is_damaged) = UTF_8.decode(bytes);
    // YAML parsers take a zero for the end of the file, which would lose the rest in silence.
    if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        let cause = format!("this is not {} text; save the file as UTF-8", encoding.name());
        return Err(LineError { line: text[..at].matches('\n').count() + 1, cause });
    }
    // Files that were joined with `cat` keep their marks.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
