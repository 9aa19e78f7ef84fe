//! Maintenance windows: `Mon-Fri 22:00-04:00 Europe/Berlin`, or several joined by `;`.

use std::ops::Range;

use jiff::{
    Span, Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};

use super::values::trimmed;
use crate::model::text::quoted;

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MAX_BYTES: usize = 1024;

/// With no spans, it is always open.
#[derive(Clone, Debug, Default)]
pub struct Window(Box<[Opening]>);

#[derive(Clone, Debug)]
struct Opening {
    /// The days on which it starts, from Monday.
    days: [bool; 7],
    start: Time,
    /// On the next day, if it is not after the start.
    end: Time,
    zone: TimeZone,
}

impl Window {
    pub fn parse(text: &str) -> Result<Self, String> {
        let failed = |why: String| {
            format!("{why}; write a window such as Mon-Fri 22:00-04:00 Europe/Berlin")
        };
        let text = trimmed(text);
        if text.len() > MAX_BYTES {
            return Err(failed(format!("it is over {MAX_BYTES} characters")));
        }
        if matches!(text.to_ascii_lowercase().as_str(), "" | "always") {
            return Ok(Self::default());
        }
        let parts = text.split([';', '\n']).map(trimmed).filter(|part| !part.is_empty());
        let mut parts: Vec<_> =
            parts.map(Opening::parse).collect::<Result<_, _>>().map_err(failed)?;
        // A zone that is written once, as in `Sat 10:00-12:00; Sun 09:00-11:00 Asia/Tokyo`, is meant for all.
        let zones: Vec<TimeZone> = parts
            .iter()
            .filter(|(_, is_zoned)| *is_zoned)
            .map(|(part, _)| part.zone.clone())
            .collect();
        for (part, _) in parts.iter_mut().filter(|(_, is_zoned)| !is_zoned && !zones.is_empty()) {
            if zones.iter().any(|zone| *zone != zones[0]) {
                return Err(failed("its parts have different time zones, and one has none".into()));
            }
            part.zone = zones[0].clone();
        }
        Ok(Self(parts.into_iter().map(|(part, _)| part).collect()))
    }

    /// The opening that holds `time`, or else the next one.
    pub fn around(&self, time: Timestamp) -> Range<Timestamp> {
        let next = self.0.iter().filter_map(|opening| opening.around(time));
        next.min_by_key(|span| span.start).unwrap_or(Timestamp::MIN..Timestamp::MAX)
    }
}

impl Opening {
    /// Also whether it names its zone.
    fn parse(text: &str) -> Result<(Self, bool), String> {
        let mut text = text
            .replace(['\u{2013}', '\u{2014}'], "-")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for (loose, tight) in [(" -", "-"), ("- ", "-"), (" ,", ","), (", ", ",")] {
            text = text.replace(loose, tight);
        }
        let (mut days, mut hours, mut zone) = (None, None, None);
        for word in text.split(' ').map(|word| word.trim_matches(',')) {
            let is_repeated = if word.starts_with(|c: char| c.is_ascii_digit()) {
                let span = word.split_once('-').and_then(|(start, end)| time(start).zip(time(end)));
                hours
                    .replace(span.ok_or_else(|| format!("{} is not HH:MM-HH:MM", quoted(word)))?)
                    .is_some()
            } else if let Some(listed) = weekdays(word) {
                days.replace(listed).is_some()
            } else {
                let found = TimeZone::get(word).ok().filter(|zone| !zone.is_unknown());
                zone.replace(
                    found.ok_or_else(|| {
                        format!("{} is neither days nor a time zone", quoted(word))
                    })?,
                )
                .is_some()
            };
            if is_repeated {
                return Err(format!(
                    "{} is one part too many, and windows are joined by ;",
                    quoted(word)
                ));
            }
        }
        if days.is_none() && hours.is_none() {
            return Err("it has neither days nor hours".into());
        }
        let ((start, end), is_zoned) = (hours.unwrap_or_default(), zone.is_some());
        Ok((
            Self {
                days: days.unwrap_or([true; 7]),
                start,
                end,
                zone: zone.unwrap_or(TimeZone::UTC),
            },
            is_zoned,
        ))
    }

    fn around(&self, time: Timestamp) -> Option<Range<Timestamp>> {
        let yesterday = self.zone.to_datetime(time).date().yesterday().ok()?;
        // Two weeks, since daylight saving can swallow one opening whole.
        let dates = yesterday.series(Span::new().days(1)).take(16);
        let mut spans = dates
            .filter(|date| self.days[date.weekday().to_monday_zero_offset() as usize])
            .filter_map(|date| self.on(date));
        spans.find(|span| time < span.end && !span.is_empty())
    }

    fn on(&self, date: Date) -> Option<Range<Timestamp>> {
        let last_day = if self.end > self.start { date } else { date.tomorrow().ok()? };
        let at = |date: Date, time| self.zone.to_timestamp(date.to_datetime(time)).ok();
        Some(at(date, self.start)?..at(last_day, self.end)?)
    }
}

fn time(text: &str) -> Option<Time> {
    let mut parts = text.split(':').map(|part| part.parse::<i8>().ok());
    match (parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?, parts.next()) {
        (24, 0, 0, None) => Some(Time::midnight()),
        (hour, minute, second, None) => Time::new(hour, minute, second, 0).ok(),
        _ => None,
    }
}

/// `Mon-Fri`, `sat,sun`, `Fri-Mon`.
fn weekdays(text: &str) -> Option<[bool; 7]> {
    let day = |name: &str| {
        DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(&name.to_ascii_lowercase()))
    };
    let mut days = [false; 7];
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    Some(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(window: &str, time: &str) -> String {
        let span = Window::parse(window).unwrap().around(time.parse().unwrap());
        format!("{} {}", span.start.strftime("%a %d %H:%M"), span.end.strftime("%a %d %H:%M"))
    }

    #[test]
    fn an_overnight_span_belongs_to_the_day_on_which_it_starts() {
        let window = "Mon-Fri 22:00-04:00 Europe/Berlin";
        assert_eq!(around(window, "2026-01-10T02:59Z"), "Fri 09 21:00 Sat 10 03:00");
        assert_eq!(around(window, "2026-01-10T03:00Z"), "Mon 12 21:00 Tue 13 03:00");
    }

    #[test]
    fn it_follows_the_wall_clock_through_daylight_saving() {
        let window = "Sat 22:00-04:00 Europe/Berlin";
        assert_eq!(around(window, "2026-03-28T12:00Z"), "Sat 28 21:00 Sun 29 02:00");
        assert_eq!(around(window, "2026-10-24T12:00Z"), "Sat 24 20:00 Sun 25 03:00");
        assert_eq!(
            around("Sun 02:00-03:00 Europe/Berlin", "2026-03-28T12:00Z"),
            "Sun 05 00:00 Sun 05 01:00"
        );
    }

    #[test]
    fn windows_are_read_as_people_type_them() {
        for typed in [
            "Fri-Mon 9:00-17:00 Asia/Tokyo",
            "\u{feff} friday - MONDAY  09:00 \u{2013} 17:00 asia/tokyo\r\n",
            "Sat, Sun, Mon 09:00-17:00:00 Asia/Tokyo",
            "Sun 09:00-10:00; Mon 09:00-17:00 Asia/Tokyo;",
        ] {
            assert_eq!(
                around(typed, "2026-01-05T01:00Z"),
                "Mon 05 00:00 Mon 05 08:00",
                "{typed:?}"
            );
        }
        assert_eq!(around("Sat-Sun", "2026-01-05T01:00Z"), "Sat 10 00:00 Sun 11 00:00");
        assert_eq!(around("22:00-24:00", "2026-01-05T01:00Z"), "Mon 05 22:00 Tue 06 00:00");
    }

    #[test]
    fn a_bad_window_names_the_word_at_fault() {
        for (typed, word) in [
            ("Mon 25:00-26:00", "25:00"),
            ("Mon 10-12", "10-12"),
            ("Mon Europe/Berln", "Berln"),
            ("Mon Tue", "Tue"),
            ("UTC", "neither"),
        ] {
            assert!(Window::parse(typed).unwrap_err().contains(word), "{typed}");
        }
    }
}
