//! `restamp in-pod`, which the helper container runs.

use std::{fs, process::Command};

use restamp_testkit::{Scratch, publish, run};

#[test]
fn the_helper_lists_files_as_sha256sum_does() {
    let volume = Scratch::new();
    publish(volume.path(), &[("dir/file", "1")]);
    let data = fs::canonicalize(volume.path().join("..data")).unwrap();
    let listed =
        run(Command::new(crate::BINARY).args(["in-pod", "list"]).arg(&data).arg("./dir/file"), "");
    let expected = run(Command::new("sha256sum").arg("./dir/file").current_dir(&data), "").ok();
    assert_eq!(listed.ok(), expected + "end\n");
}
