//! `restamp sidecar` on a directory here, with no cluster at all.

use std::{fs, net::Ipv4Addr, os::unix::fs::symlink, path::PathBuf, process::Command};

use restamp_testkit::{Process, Scratch, publish, run, wait_for_eq, wait_until};

use crate::stage::Endpoint;

struct Sidecar {
    process: Process,
    volume: PathBuf,
    scratch: Scratch,
}

impl Sidecar {
    /// Watches a volume that holds `level=info`, from the directory above it.
    fn start(arguments: &[&str]) -> Self {
        let scratch = Scratch::new();
        let volume = scratch.path().join("volume");
        publish(&volume, &[("level", "info")]);
        let mut command = Command::new(crate::BINARY);
        command.args(["sidecar", "volume"]).args(arguments).current_dir(scratch.path());
        let process = Process::spawn(&mut command, &scratch.path().join("log"));
        wait_until("the sidecar to watch", || process.log().contains("watching"));
        Self { process, volume, scratch }
    }

    /// Its action notes the level that it finds, and prints it too.
    fn noting(debounce: &str) -> Self {
        let action = "exec sh -c 'echo $(cat volume/level) | tee -a seen'";
        Self::start(&["--debounce", debounce, "--reload", action])
    }

    #[track_caller]
    fn wait_to_have_seen(&self, levels: &str) {
        let seen = || fs::read_to_string(self.scratch.path().join("seen")).unwrap_or_default();
        wait_for_eq("the levels seen", levels, seen);
    }
}

#[test]
fn it_follows_swap_after_swap_and_logs_no_output() {
    let mut sidecar = Sidecar::noting("0s");
    publish(&sidecar.volume, &[("level", "hunter2")]);
    sidecar.wait_to_have_seen("hunter2\n");
    publish(&sidecar.volume, &[("level", "info")]);
    sidecar.wait_to_have_seen("hunter2\ninfo\n");

    sidecar.process.signal("TERM");
    assert!(sidecar.process.wait().success());
    assert!(!sidecar.process.log().contains("hunter2"));
}

#[test]
fn it_follows_plain_files_as_they_are_added_edited_and_removed() {
    let sidecar = Sidecar::noting("500ms");
    let file = sidecar.volume.join("conf.d/extra");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, "1").unwrap();
    sidecar.wait_to_have_seen("info\n");
    fs::write(&file, "2").unwrap();
    sidecar.wait_to_have_seen("info\ninfo\n");
    fs::remove_file(&file).unwrap();
    sidecar.wait_to_have_seen("info\ninfo\ninfo\n");
}

#[test]
fn a_burst_is_one_reload_of_its_last_value() {
    let sidecar = Sidecar::noting("3s");
    for level in ["a", "b", "c"] {
        publish(&sidecar.volume, &[("level", level)]);
        std::thread::sleep(std::time::Duration::from_millis(300)); // The burst's own pace.
    }
    sidecar.wait_to_have_seen("c\n");
}

#[test]
fn a_failed_action_is_retried_until_it_succeeds() {
    let endpoint = Endpoint::new();
    endpoint.listen(Ipv4Addr::LOCALHOST, "app");
    endpoint.answer(|earlier| if earlier < 3 { "503 No" } else { "200 OK" }.into());
    let sidecar = Sidecar::start(&["--at-start", "--reload", &endpoint.action()]);
    wait_until("the reload", || sidecar.process.log().contains("\"reloaded\""));
    assert_eq!(endpoint.requests(), ["POST /-/reload HTTP/1.1"; 4]);
    assert_eq!(sidecar.process.log().matches("HTTP 503").count(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_goes_to_the_named_program() {
    use std::os::unix::process::ExitStatusExt;

    // No other process on this machine has this name.
    let (scratch, name) = (Scratch::new(), format!("app{:012x}", fastrand::u64(..1 << 48)));
    symlink("/bin/sh", scratch.path().join(&name)).unwrap();
    let mut command = Command::new(scratch.path().join(&name));
    let mut app = Process::spawn(
        command.args(["-c", "while sleep 0.1; do :; done"]),
        &scratch.path().join("log"),
    );
    let sidecar = Sidecar::start(&["--reload", "signal USR1", "--process", &name]);
    app.assert_running();

    publish(&sidecar.volume, &[("level", "debug")]);
    assert_eq!(app.wait().signal(), Some(10));
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_that_the_program_ignores_is_a_failure() {
    let (scratch, name) = (Scratch::new(), format!("app{:012x}", fastrand::u64(..1 << 48)));
    symlink("/bin/sh", scratch.path().join(&name)).unwrap();
    let mut command = Command::new(scratch.path().join(&name));
    command.args(["-c", "trap '' HUP; echo up; while sleep 0.1; do :; done"]);
    let app = Process::spawn(&mut command, &scratch.path().join("log"));
    wait_until("the program to start", || app.log().contains("up"));

    let sidecar = Sidecar::start(&["--at-start", "--reload", "signal HUP", "--process", &name]);

    wait_until("the failure", || sidecar.process.log().contains("ignores HUP"));
}

#[test]
fn bad_arguments_are_refused_with_their_fix() {
    let scratch = Scratch::new();
    for (directory, action, fix) in [
        ("absent", "exec true", "absent: entity not found; is the volume mounted"),
        (".", "signal HUP", "--process"),
        (".", "http :web", "give its number"),
        (".", "restart", "write `signal HUP`"),
    ] {
        let mut command = Command::new(crate::BINARY);
        command.args(["sidecar", directory, "--reload", action]).current_dir(scratch.path());
        let output = run(&mut command, "");
        assert!(output.status.code() == Some(2) && output.stderr.contains(fix), "{output:?}");
    }
}
