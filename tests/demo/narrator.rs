//! The demo's three voices: a scene's title, what is done, and what is then seen.

use std::{
    fmt::Display,
    io::{IsTerminal, stdout},
};

#[derive(Default)]
pub struct Narrator {
    scenes: usize,
}

impl Narrator {
    pub fn scene(&mut self, title: &str) {
        self.scenes += 1;
        let is_styled = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let (bold, plain) = if is_styled { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        println!("\n{bold}{}. {title}{plain}", self.scenes);
    }

    pub fn did(&self, action: impl Display) {
        println!("   do   {action}");
    }

    pub fn saw(&self, observation: impl Display) {
        println!("   see  {observation}");
    }
}
