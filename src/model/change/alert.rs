//! The team's own Prometheus alerts, as evidence against the values on trial.

use std::{collections::BTreeMap, fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::model::{
    Name,
    digest::Tag,
    json::Lenient,
    text::{clipped, one_line},
    workload::WorkloadId,
};

/// The labels by which kube-state-metrics and its rules name a workload. All but the last also name its kind.
const WORKLOAD_LABELS: [&str; 5] =
    ["deployment", "statefulset", "daemonset", "rollout", "workload"];
const MAX_NAME: usize = 100;

/// One alert that is pending or firing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Alert {
    /// Users' text, on one line.
    pub name: Name,
    /// It stands for the name of an alert about a pod, which other pods share, and else for all its labels.
    pub id: Tag,
    pub namespace: Name,
    pub pod: Option<Name>,
    /// Each of its labels that names a workload, with that name.
    pub workloads: Vec<(&'static str, Name)>,
    /// When it became active, in whole seconds.
    pub since: Timestamp,
    pub is_firing: bool,
}

impl Alert {
    /// Whether its labels name this workload's namespace, and no other workload.
    pub fn may_concern(&self, id: &WorkloadId) -> bool {
        let is_named = |(label, name): &(&str, Name)| {
            *name == id.name && (*label == "workload" || id.kind.kind.eq_ignore_ascii_case(label))
        };
        self.namespace == id.namespace
            && (self.pod.is_some()
                || self.workloads.is_empty()
                || self.workloads.iter().any(is_named))
    }

    pub fn describe(&self) -> String {
        let state = if self.is_firing { "firing" } else { "pending" };
        let pod =
            self.pod.as_ref().map(|pod| format!(" for pod {}", one_line(pod))).unwrap_or_default();
        format!("the alert {} is {state}{pod}", self.name)
    }
}

/// One whole answer of Prometheus.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    /// When it was asked for.
    pub at: Timestamp,
    /// The longest time from a pod's errors to its alert.
    pub lag: SignedDuration,
    pub alerts: Vec<Alert>,
}

impl Signal {
    /// Whether errors up to `time` would show in it.
    pub fn covers(&self, time: Timestamp) -> bool {
        self.at.duration_since(time) >= self.lag
    }

    /// The part that may concern one workload.
    pub fn of(&self, id: &WorkloadId) -> Self {
        let alerts = self.alerts.iter().filter(|alert| alert.may_concern(id)).cloned().collect();
        Self { alerts, ..*self }
    }
}

/// The labels that an alert must have in order to count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gate(BTreeMap<String, String>);

impl FromStr for Gate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let label = |term: &str| {
            let (name, value) = term.split_once('=')?;
            let (name, value) = (name.trim(), value.trim().trim_matches(['"', '\'']));
            let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let is_value = !value.is_empty() && !value.starts_with(['~', '=']);
            (is_name && is_value).then(|| (name.to_owned(), value.to_owned()))
        };
        let terms = text.trim().trim_start_matches('{').trim_end_matches('}').split(',');
        let labels = terms.map(label).collect::<Option<_>>();
        labels
            .map(Self)
            .ok_or(r#"give labels that must be equal, such as restamp="gate",team="shop""#.into())
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self
            .0
            .iter()
            .map(|(name, value)| format!("{name}={}", Value::from(&**value)))
            .collect();
        f.write_str(&terms.join(","))
    }
}

impl Gate {
    /// `ALERTS` has each alert's state, and `ALERTS_FOR_STATE` the time at which it became active.
    pub fn query(&self) -> String {
        format!(r#"{{__name__=~"ALERTS|ALERTS_FOR_STATE",{self}}}"#)
    }

    /// The evaluation interval of each rule that it matches, from the `data` of `/api/v1/rules`.
    pub fn intervals(&self, data: &Value) -> Vec<SignedDuration> {
        let mut found = Vec::new();
        for group in data["groups"].items() {
            let seconds = group["interval"].as_f64().unwrap_or_default();
            let interval = SignedDuration::try_from_secs_f64(seconds).unwrap_or_default();
            let matches = |rule: &&Value| {
                rule["type"] == "alerting"
                    && self.0.iter().all(|(name, value)| rule["labels"][name] == **value)
            };
            found.extend(group["rules"].items().iter().filter(matches).map(|_| interval));
        }
        found
    }
}

/// The alerts in the `data` of the answer to [`Gate::query`]. `None` if it is malformed.
pub fn alerts(data: &Value) -> Option<Vec<Alert>> {
    let series = data["result"].as_array().filter(|_| data["resultType"] == "vector")?;
    let identity = |series: &Value| {
        let mut labels = series["metric"].as_object()?.clone();
        labels.retain(|name, _| name != "__name__" && name != "alertstate");
        Some(Value::from(labels).to_string())
    };
    let named = |name| series.iter().filter(move |it| it["metric"]["__name__"] == name);
    let mut starts = BTreeMap::new();
    for series in named("ALERTS_FOR_STATE") {
        let second = series["value"][1].text().parse::<f64>().ok()?;
        starts.insert(identity(series)?, Timestamp::from_second(second as i64).ok()?);
    }
    let alert = |series: &Value| {
        let labels = &series["metric"];
        let label = |name: &str| labels[name].as_str().filter(|it| !it.is_empty()).map(Name::from);
        Some(Alert {
            name: clipped(&one_line(labels["alertname"].text()), MAX_NAME).into(),
            id: match label("pod") {
                Some(_) => Tag::of([labels["alertname"].text()]),
                None => Tag::of([identity(series)?]),
            },
            namespace: label("namespace").unwrap_or_default(),
            pod: label("pod"),
            workloads: WORKLOAD_LABELS.iter().filter_map(|it| Some((*it, label(it)?))).collect(),
            // Without its start, an alert could be taken neither for old nor for new.
            since: *starts.get(&identity(series)?)?,
            is_firing: labels["alertstate"] == "firing",
        })
    };
    named("ALERTS").map(alert).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixtures::{deployment, reduce};

    fn answer(labels: Value) -> Value {
        let series = |name: &str, value: &str| {
            let mut labels = labels.clone();
            labels["__name__"] = name.into();
            if name == "ALERTS" {
                labels["alertstate"] = "firing".into();
            }
            json!({"metric": labels, "value": [9.5, value]})
        };
        let result = [series("ALERTS", "1"), series("ALERTS_FOR_STATE", "7")];
        json!({"resultType": "vector", "result": result})
    }

    #[test]
    fn a_gate_is_read_as_people_type_it_and_stays_text_in_the_query() {
        for text in [r#"restamp="gate""#, "restamp=gate", " { restamp = 'gate' }\r\n"] {
            assert_eq!(text.parse::<Gate>().unwrap().to_string(), r#"restamp="gate""#);
        }
        for text in ["", "restamp", r#"a=~"b""#, r#"a!="b""#, r#"a="""#, "a=b,"] {
            assert!(text.parse::<Gate>().is_err(), "{text}");
        }
        assert!(r#"a=b"} or {c"#.parse::<Gate>().unwrap().query().ends_with(r#"a="b\"} or {c"}"#));
    }

    #[test]
    fn an_alert_concerns_its_namespace_narrowed_by_a_workloads_name() {
        let id = reduce(&deployment(&[])).id;
        let (namespace, name) = (&id.namespace, &id.name);
        for (labels, expected) in [
            (json!({"namespace": namespace}), true),
            (json!({"namespace": "other", "deployment": name}), false),
            (json!({"deployment": name}), false),
            (json!({"namespace": namespace, "deployment": name}), true),
            (json!({"namespace": namespace, "workload": name}), true),
            (json!({"namespace": namespace, "statefulset": name}), false),
            (json!({"namespace": namespace, "deployment": "other"}), false),
        ] {
            let found = alerts(&answer(labels.clone())).unwrap();
            assert_eq!(
                (found[0].may_concern(&id), found[0].since.as_second()),
                (expected, 7),
                "{labels}"
            );
        }
    }

    #[test]
    fn a_malformed_answer_is_no_answer_and_a_name_stays_on_one_line() {
        let mut data = answer(json!({"alertname": "a\n\u{1b}[2Jb"}));
        assert!(!alerts(&data).unwrap()[0].describe().contains(char::is_control));
        data["result"].as_array_mut().unwrap().pop();
        for data in [data, json!({}), json!({"resultType": "matrix", "result": []})] {
            assert_eq!(alerts(&data), None, "{data}");
        }
    }
}
