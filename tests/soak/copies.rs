//! Judges the sweep: no copy goes while something names it, and none stays once nothing does.

use std::{sync::Arc, thread, time::Duration};

use restamp_testkit::{Api, COPY, ControlPlane, Namespace, PATIENCE, Value, path, try_wait_within};

use crate::course::Course;

const TICK: Duration = Duration::from_millis(100);
const NAMERS: [(&str, &str); 6] = [
    ("v1", "Pod"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "ControllerRevision"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
];

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// What the pods of an object read.
fn pod_part(object: &Value) -> String {
    format!(
        "{}{}{}",
        object["spec"],
        object["data"],
        object["metadata"]["annotations"][restamp_testkit::PINS]
    )
}

/// The first kind of object that names the copy in this `part`. `query` can ask for a past version.
fn namer(api: &Api, copy: &Value, query: &str, part: fn(&Value) -> String) -> Option<&'static str> {
    let names = |object: &Value| part(object).contains(text(copy, "name"));
    NAMERS.into_iter().find_map(|(version, kind)| {
        let list = api.get(&(path(version, kind, text(copy, "namespace"), "") + query)).body;
        list["items"].as_array()?.iter().any(names).then_some(kind)
    })
}

/// Looks at the cluster as it was at the very version at which each copy was deleted.
pub fn watch(plane: &ControlPlane, course: &Arc<Course>) {
    for kind in ["ConfigMap", "Secret"] {
        let (course, api) = (Arc::downgrade(course), plane.api().clone());
        let copies =
            format!("{}?labelSelector={COPY}&timeoutSeconds=86400", path("v1", kind, "", ""));
        thread::spawn(move || {
            while course.strong_count() > 0 {
                thread::sleep(TICK);
                let Ok(mut watch) = api.try_watch(&copies) else { continue };
                while let Some(course) = course.upgrade().filter(|_| !watch.has_ended()) {
                    let Some(event) =
                        watch.next_within(TICK).filter(|event| event["type"] == "DELETED")
                    else {
                        continue;
                    };
                    let copy = &event["object"];
                    let then = format!(
                        "?resourceVersionMatch=Exact&resourceVersion={}",
                        text(copy, "resourceVersion")
                    );
                    course.count("copy: swept", 1);
                    if let Some(kind) = namer(&api, copy, &then, pod_part) {
                        course.wrong_copy(format!(
                            "{} went while a {kind} named it",
                            text(copy, "name")
                        ));
                    }
                }
            }
        });
    }
}

pub fn check_swept(ns: &Namespace, course: &Course) {
    let outcome = try_wait_within(PATIENCE, || {
        let leaked = ns
            .copies()
            .into_iter()
            .find(|copy| namer(ns.api(), copy, "", Value::to_string).is_none());
        leaked.map_or(Ok(()), |copy| {
            Err(format!("{} stays, and nothing names it", text(&copy, "name")))
        })
    });
    if let Err(finding) = outcome {
        course.wrong_copy(finding);
    }
}
