//! Manifests as people have them, and what is said of the rest.

use restamp_testkit::{documents, json};

use crate::support::*;

fn release() -> String {
    shop_with(&[(PASSWORD, "hunter2-rotated")])
}

fn refusal(contents: impl AsRef<[u8]>) -> String {
    error(Desk::default().write("a.yaml", contents).run("plan -f a.yaml --from a.yaml"))
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn every_way_of_saving_the_same_objects_gives_the_same_plan() {
    let desk = Desk::default();
    let text = release();
    let objects = documents(&text.replace("0644", "420"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let stream: String = objects.iter().map(|object| format!("{object:#}\n")).collect();
    let flow: String = objects
        .iter()
        .map(|object| format!("--- # flow\n{object:#}\n").replace("\"kind\"", "kind"))
        .collect();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let anchored = text
        .replacen("matchLabels: {app: web}", "matchLabels: &labels {app: web}", 1)
        .replacen("labels: {app: web}", "labels: {<<: *labels}", 1);
    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("a List", list.to_string().into()),
        ("JSON with tabs", format!("{list:#}").replace("  \"", "\t\"").into()),
        ("a stream of JSON", stream.into()),
        ("flow style", flow.replace("\n}", ",\n}").into()),
        (
            "decimal points",
            text.replace("replicas: 3", "replicas: 3.0").replace("8080", "8080.0").into(),
        ),
        ("anchors", anchored.into()),
        (
            "empty documents",
            format!("---\n# nothing\n---\n{text}---\n{{}}\n---\nnull\n...\n").into(),
        ),
        (
            "a repeated key",
            text.replacen("  region: eu\n", "  region: us\n  region: eu\n", 1).into(),
        ),
        ("UTF-16 LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&windows, u16::to_be_bytes)),
        ("joined Windows files", windows.replace("---\r\n", "---\r\n\u{feff}").into()),
        ("BOM and CRLF", windows.into()),
    ];
    let plan = || transcript(&desk.run("plan -f new --from old.yaml"));
    desk.write("old.yaml", SHOP.replace("0644", "420")).write("new", &text);
    let expected = plan();
    assert!(expected.contains("1 workload (3 pods) would roll."), "{expected}");
    for (name, bytes) in variants {
        desk.write("new", bytes);
        assert_eq!(plan(), expected, "{name}");
    }
}

#[test]
fn utf_16_without_a_byte_order_mark_is_refused_with_the_fix() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let desk = Desk::default();
        desk.write("a.yaml", utf16(SHOP, to_bytes));
        assert_eq!(
            error(desk.run("plan -f a.yaml --from a.yaml")),
            "a.yaml:1: this is not UTF-8 text; save the file as UTF-8"
        );
    }
}

#[test]
fn a_directory_is_read_as_kubectl_reads_it_and_says_what_it_skipped() {
    let desk = Desk::default();
    desk.write("old.yaml", SHOP).write("new/a.YML", SHOP).write("new/README.md", "# no: [yaml");
    desk.write("new/.git/x.yaml", "[");
    desk.write("new/prod/db.yaml", release().split("---\n").nth(1).unwrap());
    assert_transcript!("shallow", desk.run("plan -f new --from old.yaml"));
    assert_transcript!("recursive", desk.run("plan -Rf new --from old.yaml"));
}

#[test]
fn standard_input_is_read_once_and_must_not_be_empty() {
    let desk = Desk::default();
    desk.write("old.yaml", SHOP);
    let piped =
        execute(&mut desk.command(RESTAMP), "plan -f - --from old.yaml -o json", &release());
    assert_eq!(effects(&document(&piped)), ["web roll"]);
    assert_eq!(
        error(desk.run("plan -f - --from old.yaml")),
        "there are no objects in standard input"
    );
    assert!(error(desk.run("plan -f - --from -")).contains("only once"));
    assert!(
        error(desk.run("plan -f absent.yaml --from old.yaml"))
            .starts_with("cannot read absent.yaml")
    );
}

#[test]
fn a_mistake_gets_its_file_line_and_cause_and_no_value() {
    let password = &format!("password: {PASSWORD}");
    let edits: [(&str, &str); 22] = [
        ("level: info", "level: 3"),
        ("kind: Deployment", "kind: Deploymnet"),
        ("kind: Secret", "kind: Ｓecret"),
        ("apiVersion: v1", "apiVersion:\u{a0}v1"),
        ("name: settings", "name: Settings"),
        ("replicas: 3", "replicas: \"3\""),
        ("kind: ConfigMap", "kind: configmap"),
        ("kind: Secret", "Kind: Secret"),
        ("apiVersion: apps/v1", "apiVersion: extensions/v1beta1"),
        ("  name: db\n", "  generateName: db\n"),
        ("  name: web\n", "  name: web\n  annotations: {restamp.dev/enabled: false}\n"),
        ("- secretRef: {name: db}", "  secretRef: {name: db}"),
        ("image: web:1", "image: {{ .Values.image }}:1"),
        ("stringData:", "data:"),
        (password, "password: \"hunter2"),
        (password, "password: hunter2: x"),
        (password, "password: *hunter2"),
        (password, "password: @hunter2"),
        (password, "password: !!int hunter2"),
        (password, "password: [hunter2]"),
        (password, "[hunter2]: x"),
        ("  user: shop", "\tuser: hunter2"),
    ];
    let mut said: Vec<String> = edits.iter().map(|edit| refusal(shop_with(&[*edit]))).collect();
    said.push(refusal("hunter2"));
    said.push(refusal(b"kind: Secret\ndata: hunter2\xff"));
    said.push(refusal(
        "{\"kind\": \"A\", \"apiVersion\": \"v1\"}\n{\"kind\": \"Secret\",\n\"data\": hunter2}",
    ));
    said.push(refusal("apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod}\n- apiVersion: v1\n  kind: Secret\n  metadata: {name: a}\n  data: hunter2"));
    insta::assert_snapshot!("mistakes", said.join("\n"));
}

#[test]
fn input_past_a_limit_is_refused_by_naming_the_limit() {
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let echoes = format!("a: &a {}\nb: [{}]", "x".repeat(200_000), "*a,".repeat(100_000));
    let steps: String = (0..200).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
    for (contents, limit) in [
        (format!("a0: &a0 x\n{laughs}"), "aliases expand past the limit of 250000 values"),
        (echoes, "aliases expand past the limit of 128 MiB"),
        (steps, "nesting passes the limit of 127 levels"),
        ("[".repeat(100_000), "nesting passes the limit of 127 levels"),
    ] {
        let said = refusal(contents);
        assert!(said.starts_with("a.yaml:") && said.ends_with(limit), "{said}");
    }
    let desk = Desk::default();
    std::fs::File::create(desk.path().join("vast.yaml")).unwrap().set_len(1 << 40).unwrap();
    assert!(error(desk.run("graph -f vast.yaml")).contains("limit of 64 MiB"));
}

#[test]
fn nesting_up_to_the_limit_is_read() {
    let deep = format!("{}1{}", "{a: ".repeat(126), "}".repeat(126));
    let desk = Desk::default();
    desk.write("a.yaml", format!("apiVersion: example.com/v1\nkind: Deep\nspec: {deep}"));
    assert_eq!(desk.run("plan -f a.yaml --from a.yaml").ok(), "Nothing would restart.\n");
}
