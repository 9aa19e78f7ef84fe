//! A real Prometheus on loopback, which scrapes one target every second and evaluates every two.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Value, json};

use crate::{Api, Process, Scratch, free_port, tool, wait_until};

/// Stops on drop.
pub struct Prometheus {
    /// It has a path prefix.
    pub url: String,
    pub process: Process,
    _scratch: Scratch,
}

impl Prometheus {
    /// `rules` is the content of a rule file, and `target` an address.
    pub fn scraping(target: &str, rules: &str) -> Self {
        let (scratch, address) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": [scratch.write("rules.yaml", rules)],
            "scrape_configs": [{"job_name": "restamp", "static_configs": [{"targets": [target]}]}],
        });
        scratch.write("prometheus.yml", config.to_string());
        let url = format!("http://{address}/prefix");
        let mut command = Command::new(tool("prometheus"));
        command.current_dir(scratch.path());
        command.args(["--web.listen-address", &address, "--web.external-url", &url]);
        let process = Process::spawn(&mut command, &scratch.path().join("log"));
        wait_until("Prometheus to be ready", || Api::new(&url, "").get("/-/ready").is_ok());
        Self { url, process, _scratch: scratch }
    }

    /// It scrapes what `page` gives, and has one group of these rules.
    pub fn of(rules: Value, page: impl Fn() -> String + Send + 'static) -> Self {
        let exporter = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let target = exporter.local_addr().expect("it is bound").to_string();
        thread::spawn(move || {
            for mut stream in exporter.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                lines.take_while(|line| !line.is_empty()).for_each(drop);
                _ = write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}", page());
            }
        });
        Self::scraping(&target, &json!({"groups": [{"name": "app", "rules": rules}]}).to_string())
    }

    /// The series that `query` gives now.
    pub fn query(&self, query: &str) -> Vec<Value> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let mut answer = Api::new(&self.url, "").get(&format!("/api/v1/query?query={query}")).ok();
        serde_json::from_value(answer["data"]["result"].take()).expect("a list of series")
    }
}
