//! The README's picture: the playground's steps, and what they print.

use std::path::Path;

use restamp_testkit::{Restamp, wait_for_eq};

use crate::{
    example::{BAD_POOL, Example},
    playground::{STEPS, path},
};

const COLUMNS: usize = 116;

pub fn draw(restamp: &Restamp, file: &Path) {
    let example = Example::start(restamp, 1);
    example.enter();
    let mut screen = String::new();
    for step in STEPS {
        let mut shell = restamp.plane().command("sh");
        shell.args(["-c", &format!("PATH={}:$PATH; {step} 2>&1", path(restamp))]);
        let output = shell.env("CLICOLOR_FORCE", "1").output().expect("a shell");
        screen += &format!("\x1b[1m$ {step}\x1b[0m\n{}\n", String::from_utf8_lossy(&output.stdout));
    }
    wait_for_eq("the pods that got the value", 1, || example.kubelet.pods_given(BAD_POOL));
    print!("{screen}");
    let svg = anstyle_svg::Term::new().render_svg(&wrapped(screen.trim_end()));
    std::fs::write(file, svg).expect("the picture's directory exists");
}

/// Breaks lines where a terminal would. A colour's escape sequence takes no room.
fn wrapped(screen: &str) -> String {
    let (mut text, mut column, mut is_escape) = (String::new(), 0, false);
    for c in screen.chars() {
        match c {
            '\n' => column = 0,
            _ if is_escape || c == '\x1b' => is_escape = c != 'm',
            _ if column == COLUMNS => (text, column) = (text + "\n", 1),
            _ => column += 1,
        }
        text.push(c);
    }
    text
}
