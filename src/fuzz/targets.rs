//! What must hold for any input. Each function is a fuzz target: it panics on a fault.

use std::sync::LazyLock;

use crate::{
    model::{
        change::{
            alert::{self, Gate},
            ledger::{self, Stored},
            status::Status,
        },
        names::PINS,
        settings::{
            Window,
            pattern::{Pattern, is_source_name},
        },
        source::SourceSettings,
        workload::{
            Annotations, Workload,
            pins::{self, Pins},
            pod::Pod,
            reload_action::ReloadActions,
        },
    },
    rules::rename::renames,
    webhook::review::{self, Review, Subject},
};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::world::{self, KINDS, PLAIN, World};

pub type Target = fn(&[u8]);

/// Annotations, as `key=value` with a NUL between each two.
pub fn settings(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // Kubernetes refuses longer keys, but puts no limit on a value.
    let pairs = || {
        text.split('\0').filter_map(|pair| pair.split_once('=')).filter(|(key, _)| key.len() < 318)
    };
    SourceSettings::parse(pairs());
    _ = ReloadActions::parse(pairs());

    let annotations = Value::from_iter(pairs().map(|(key, value)| (key.to_owned(), json!(value))));
    let world = World::annotated(&annotations);
    let settings = &world.tracking.settings;
    assert!(settings.problems.iter().all(|problem| problem.message.len() < 4096));
    world.control(world.old_annotations.clone());
}

/// It has a next opening, on the days when clocks change too.
pub fn window(input: &[u8]) {
    let Ok(window) = Window::parse(&String::from_utf8_lossy(input)) else { return };
    for hours in [0, 13, 170, 5053] {
        let now = world::now() + SignedDuration::from_hours(hours);
        let opening = window.around(now);
        assert!(!opening.is_empty() && now < opening.end, "{opening:?}");
    }
}

/// As restamp's pattern, and as an item in one of Reloader's lists.
pub fn pattern(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(pattern) = Pattern::parse(&text) {
        let shown = pattern.to_string();
        assert!(pattern.exact().is_none_or(|id| pattern.matches(&id)));
        assert_eq!(Pattern::parse(&shown).map(|again| again.to_string()), Ok(shown));
    }
    let world = World::annotated(
        &json!({"restamp.dev/watch": text, "secret.reloader.stakater.com/reload": text}),
    );
    assert!(world.tracking.settings.problems.iter().all(|problem| problem.message.len() < 4096));
}

/// A name from it goes into a URL and into a pod.
pub fn pins(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let pins = Pins::parse(Some(&text));
    assert!(
        pins.0.iter().all(|(source, copy)| is_source_name(&source.name) && is_source_name(copy))
    );
    let encoded = pins.encode();
    if encoded.as_ref().is_none_or(|encoded| encoded.len() <= pins::MAX_BYTES) {
        assert_eq!(Pins::parse(encoded.as_deref()), pins);
    }
    let object = world::deployment(&json!({}), &json!({PINS: text}));
    let pod = Pod(object["spec"]["template"].clone());
    let renamed = renames(&pod, pins, |_| None);
    assert!(renamed.names.is_empty() && renamed.pins.is_empty(), "no copy exists");
    pod.references();
}

pub fn ledger(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Stored::Ledger(ledger) = Stored::parse(Some(&text)) {
        let encoded = ledger.encode();
        let Stored::Ledger(again) = Stored::parse(Some(&encoded)) else { panic!("lost {encoded}") };
        assert!(encoded.len() <= ledger::MAX_BYTES);
        assert_eq!(again.encode(), encoded);
    }
    PLAIN.control(Annotations { ledger: Some(text.into()), ..Annotations::default() });
}

pub fn status(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let status = Status::parse(Some(&text));
    assert_eq!(Status::parse(status.encode_over(None).as_deref()), status);

    static OTHERS: LazyLock<[World; 2]> = LazyLock::new(|| {
        let window = "Sun 02:00-04:00 Europe/Berlin";
        let paced = json!({"restamp.dev/min-interval": "1h", "restamp.dev/window": window});
        [paced, json!({"restamp.dev/on-change": "evict"})].each_ref().map(World::annotated)
    });
    for world in OTHERS.iter().chain([&*PLAIN]) {
        world.control(Annotations {
            status: Some(text.as_ref().into()),
            ..world.old_annotations.clone()
        });
    }
}

/// The `data` of Prometheus's answers. An alert's name goes into Events and terminals.
pub fn alerts(input: &[u8]) {
    if let Ok(gate) = String::from_utf8_lossy(input).parse::<Gate>() {
        gate.query();
    }
    let Ok(data) = serde_json::from_slice(input) else { return };
    "restamp=gate".parse::<Gate>().unwrap().intervals(&data);
    for alert in alert::alerts(&data).into_iter().flatten() {
        assert!(!alert.describe().contains(char::is_control), "{alert:?}");
    }
}

/// A patch that does not apply would fail the user's write.
pub fn review(input: &[u8]) {
    let Ok(Review { uid, subject }) = Review::parse(input, &KINDS) else { return };
    let write = match subject {
        Subject::Workload(write) => write,
        Subject::Other(warnings) => return check_answer(&uid, &warnings),
        Subject::Pod { pod, warnings, .. } => {
            renames(&pod, pod.admitted_pins(), |_| None);
            return check_answer(&uid, &warnings);
        }
        Subject::Probe(_) => return,
    };
    check_answer(&uid, &write.advice);
    World::of(write.sent.clone()).control(write.sent.annotations.clone());

    // Serde also takes an array in place of a struct, which no API server sends.
    let sent = &serde_json::from_slice::<Value>(input).unwrap_or_default()["request"]["object"];
    let text = |text: &str| Some(text.into());
    let full = Annotations {
        stamp: text("stamp"),
        pins: text("pins"),
        ledger: text("ledger"),
        status: text("status"),
    };
    for wanted in [full, Annotations::default()].into_iter().filter(|_| sent.is_object()) {
        let mut object = sent.clone();
        json_patch::patch(
            &mut object,
            &write.shape.set_annotations(&write.sent.annotations, &wanted),
        )
        .unwrap();
        json_patch::patch(&mut object, &write.shape.drop_own_manager()).unwrap();
        assert_eq!(Workload::reduce(&write.sent.id.kind, &object).unwrap().annotations, wanted);
    }
}

fn check_answer(uid: &str, warnings: &[String]) {
    let answer: Value = serde_json::from_str(&review::response(uid, &[], warnings)).unwrap();
    assert!(answer["response"]["allowed"] == true && answer["response"]["uid"] == uid);
    let mut warnings = answer["response"]["warnings"].as_array().into_iter().flatten();
    assert!(warnings.all(|warning| !warning.as_str().unwrap().contains(char::is_control)));
}
