//! Finding manifest files and reading them as text.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use walkdir::WalkDir;

use super::Flaw;
use crate::ops::Result;

/// Of all the files of one flag together.
pub const MAX_BYTES: usize = 64 << 20;
pub const STDIN: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The files that a path stands for, in the order in which kubectl would apply them.
pub fn expand(path: &Path, is_recursive: bool, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    if path == Path::new(STDIN) || !path.is_dir() {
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
        } else if !EXTENSIONS.into_iter().any(has_extension) {
        } else if file.file_stem().is_some_and(|stem| stem == "kustomization") {
            warnings.push(format!(
                "{} is not applied; for its result, pipe `kubectl kustomize` into -f -",
                file.display()
            ));
        } else {
            files.push(file.to_owned());
        }
    }
    if has_directories && !is_recursive {
        warnings.push(format!("the directories in {} are not read; add -R", path.display()));
    }
    Ok(files)
}

pub fn name_of(path: &Path) -> String {
    match path == Path::new(STDIN) {
        true => "standard input".into(),
        false => path.display().to_string(),
    }
}

/// Takes what it reads off `allowance`, and stops reading once that is spent.
pub fn read(path: &Path, allowance: &mut usize) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), *allowance as u64 + 1);
    match path == Path::new(STDIN) {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    }
    .map_err(|error| match path.to_string_lossy().contains("://") {
        true => "URLs are not fetched; download the file and pipe it into -f -".to_owned(),
        false => format!("cannot read {}: {error}", name_of(path)),
    })?;
    *allowance = allowance.checked_sub(bytes.len()).ok_or_else(|| {
        let (name, limit) = (name_of(path), MAX_BYTES >> 20);
        format!("{name}: the manifests pass the limit of {limit} MiB; give fewer at a time")
    })?;
    Ok(bytes)
}

/// UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Flaw> {
    // A manifest starts with an ASCII character, so half of it is zero in UTF-16.
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [0, 1..=255, ..] => (UTF_16BE, 0),
        [1..=255, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    let (text, is_damaged) = encoding.decode_without_bom_handling(&bytes[mark..]);
    // YAML parsers take a zero for the end of the file, which would lose the rest in silence.
    if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        let cause = format!("this is not {} text; save the file as UTF-8", encoding.name());
        return Err(Flaw { line: text[..at].matches('\n').count() + 1, cause });
    }
    // Files that were joined with `cat` keep their marks.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
