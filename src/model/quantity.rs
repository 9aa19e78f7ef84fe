//! Kubernetes' quantities. The API server rewrites `0.5` as `500m`, and `1024Mi` as `1Gi`.

use serde_json::Value;

use super::json::Lenient;

/// Whether the field of this name in a pod template holds quantities.
pub fn is_field(name: &str) -> bool {
    matches!(name, "resources" | "sizeLimit" | "divisor" | "overhead")
}

pub fn are_equal(a: &Value, b: &Value) -> bool {
    parse(a).zip(parse(b)).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12)
}

pub fn parse(value: &Value) -> Option<f64> {
    let text = value.text();
    value.as_f64().or(text.parse().ok()).or_else(|| {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic)?);
        let power = |letters: &str, letter| letters.find(letter).map(|at| at as i32);
        let scale = match suffix.strip_suffix('i') {
            Some(letter) => 1024_f64.powi(power(" KMGTPE", letter)?),
            None => 1000_f64.powi(power("num kMGTPE", suffix)? - 3),
        };
        Some(number.parse::<f64>().ok()? * scale)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_compare_by_value() {
        for (typed, stored, is_same) in [
            (json!(0.5), "500m", true),
            (json!("1024Mi"), "1Gi", true),
            (json!("1e3"), "1k", true),
            (json!("1G"), "1Gi", false),
        ] {
            assert_eq!(are_equal(&typed, &json!(stored)), is_same, "{typed}");
        }
    }
}
