//! One scrape of `/metrics`.

#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of `name` that have all of `labels`; 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (metric, present) = series.split_once('{').unwrap_or((series, ""));
            let present = format!(",{present}");
            let has =
                |(key, value): &(&str, &str)| present.contains(&format!(",{key}=\"{value}\""));
            (metric == name && labels.iter().all(has)).then(|| value.parse::<f64>().ok())?
        };
        self.0.lines().filter_map(value).fold(0.0, |sum, value| sum + value)
    }
}
