//! A real Prometheus on loopback, which scrapes one target every second and evaluates every two.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Value, json};

use crate::{Api, Authority, Process, Scratch, free_port, tool, wait_until};

/// Stops on drop.
pub struct Prometheus {
    /// It has a path prefix.
    pub url: String,
    pub process: Process,
    _scratch: Scratch,
}

/// The bcrypt hash of the password in [`Prometheus::LOGIN`].
const PASSWORD_HASH: &str = "$2b$04$I6N9j15VPqmtI9mEiOQLKuv9R8fKa3sAKvvuARbfj9h7E/Yqb298q";

impl Prometheus {
    pub const LOGIN: (&str, &str) = ("restamp", "hush-4711");

    /// `rules` is the content of a rule file, and `target` an address.
    pub fn scraping(target: &str, rules: &str) -> Self {
        Self::start(target, rules, None)
    }

    /// It has these rules, serves HTTPS with a certificate from `authority`, and lets in only [`Self::LOGIN`].
    pub fn secured(rules: Value, authority: &Authority) -> Self {
        let rules = json!({"groups": [{"name": "app", "rules": rules}]}).to_string();
        Self::start(&format!("127.0.0.1:{}", free_port()), &rules, Some(authority))
    }

    fn start(target: &str, rules: &str, authority: Option<&Authority>) -> Self {
        let (scratch, address) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": [scratch.write("rules.yaml", rules)],
            "scrape_configs": [{"job_name": "restamp", "static_configs": [{"targets": [target]}]}],
        });
        scratch.write("prometheus.yml", config.to_string());
        let url = format!("http{}://{address}/prefix", if authority.is_some() { "s" } else { "" });
        let mut command = Command::new(tool("prometheus"));
        command.current_dir(scratch.path());
        command.args(["--web.listen-address", &address, "--web.external-url", &url]);
        if let Some(identity) = authority.map(|it| it.issue("prometheus", &["127.0.0.1"])) {
            let web = json!({
                "tls_server_config": {
                    "cert_file": scratch.write("tls.crt", identity.certificate),
                    "key_file": scratch.write("tls.key", identity.key),
                },
                "basic_auth_users": {Self::LOGIN.0: PASSWORD_HASH},
            });
            command.arg("--web.config.file").arg(scratch.write("web.yml", web.to_string()));
        }
        let process = Process::spawn(&mut command, &scratch.path().join("log"));
        wait_until("Prometheus to be ready", || process.log().contains("Server is ready"));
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
