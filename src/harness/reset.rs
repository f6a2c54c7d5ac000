//! Reads from a limit message when the limit resets.

use std::str::FromStr;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
/// How long ago a time of day may have passed and still mean today's reset, which is then late.
const MAX_LATENESS: SignedDuration = SignedDuration::from_hours(1);
/// How soon a reset that is late is expected.
const WAIT_WHEN_LATE: SignedDuration = SignedDuration::from_mins(1);

/// Matches a reset after some time, as in "try again in 2 days 17 hours".
const RESET_AFTER: &str = concat!(
    r"(?i)(?:resets? (?:in|after)|again in|retry in) (?:~|about )?",
    r"((?:[\d.]+ ?[a-z]+[, ]*(?:and )?)+)",
);
/// Matches one number of a duration, and the start of its unit.
const DURATION_PART: &str = r"(?i)([\d.]+) ?(ms|[wdhms])";
/// Matches a reset at some time, as in "resets Apr 23 at 4pm (UTC)".
const RESET_AT: &str = r"(?ix) (?:resets?(?:\ at|\ on)?|again\ at)\x20
    (?:
        (?<month>[a-z]{3})[a-z]*\ (?<day>\d{1,2})(?:st|nd|rd|th)?,?\x20
        (?:(?<year>\d{4}),?\ )? (?:at\ )?
    )?
    (?<hour>\d{1,2}) (?::(?<minute>\d\d))? \ ?(?<half>[ap]m)? (?:\ \((?<zone>[^)]+)\))?";

/// When a message says that its limit resets. A time without a zone is taken to be in `local`.
pub fn reset_time(message: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let find = |pattern| Regex::new(pattern).ok()?.captures(message);
    match find(RESET_AFTER) {
        Some(found) => now.checked_add(parse_duration(&found[1])?).ok(),
        None => next_occurrence(&find(RESET_AT)?, now, local),
    }
}

fn parse_duration(words: &str) -> Option<SignedDuration> {
    let mut seconds = 0.0;
    for part in Regex::new(DURATION_PART).ok()?.captures_iter(words) {
        let seconds_per_unit = match &*part[2].to_lowercase() {
            "w" => 604_800.0,
            "d" => 86_400.0,
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        seconds += part[1].parse::<f64>().ok()? * seconds_per_unit;
    }
    let duration = SignedDuration::try_from_secs_f64(seconds).ok()?;
    duration.is_positive().then_some(duration)
}

/// The next moment that fits a match of [`RESET_AT`].
fn next_occurrence(found: &Captures, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let time = time_of_day(found)?;
    let zone = match found.name("zone") {
        Some(name) => TimeZone::get(name.as_str()).ok()?,
        None => local.clone(),
    };
    let today = now.to_zoned_datetime(zone.clone()).date();
    let next = possible_dates(found, today)?
        .into_iter()
        .filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok())
        .find(|moment| now.duration_since(*moment) < MAX_LATENESS)?;
    if next > now {
        Some(next)
    } else {
        now.checked_add(WAIT_WHEN_LATE).ok()
    }
}

fn time_of_day(found: &Captures) -> Option<Time> {
    let hour: i8 = number(found, "hour")?;
    let minute = number(found, "minute");
    let hour = match found.name("half") {
        Some(half) if half.as_str().eq_ignore_ascii_case("pm") => hour % 12 + 12,
        Some(_) => hour % 12,
        None if minute.is_some() => hour,
        // A bare number is not a time.
        None => return None,
    };
    Time::new(hour, minute.unwrap_or(0), 0, 0).ok()
}

/// The dates that a match of [`RESET_AT`] may mean, earliest first.
fn possible_dates(found: &Captures, today: Date) -> Option<Vec<Date>> {
    let Some(month_name) = found.name("month") else {
        return Some(vec![today.yesterday().ok()?, today, today.tomorrow().ok()?]);
    };
    let month_name = month_name.as_str().to_lowercase();
    let month = MONTHS.iter().position(|name| *name == month_name)? as i8 + 1;
    let day = number(found, "day")?;
    let years = match number(found, "year") {
        Some(year) => year..=year,
        None => today.year() - 1..=today.year() + 1,
    };
    let dates = years.filter_map(|year| Date::new(year, month, day).ok());
    Some(dates.collect())
}

fn number<T: FromStr>(found: &Captures, group: &str) -> Option<T> {
    found.name(group)?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::damaged_text;
    use crate::harness::{Evidence, classify};

    #[test]
    fn resets_are_read_in_their_own_zone_and_never_a_day_late() {
        let now = "2026-04-20T10:03:00Z".parse().unwrap();
        let tokyo = TimeZone::fixed(jiff::tz::offset(9));
        for (message, expected) in [
            (
                "You've hit your limit · resets 8pm (Europe/Paris)",
                Some("2026-04-20T18:00:00Z"),
            ),
            (
                "session limit · resets 10am (UTC)",
                Some("2026-04-20T10:04:00Z"),
            ),
            (
                "session limit · resets 12:30am (UTC)",
                Some("2026-04-21T00:30:00Z"),
            ),
            (
                "weekly limit · resets Apr 23 at 4pm (UTC)",
                Some("2026-04-23T16:00:00Z"),
            ),
            (
                "out of extra usage · resets Jan 2, 9am (UTC)",
                Some("2027-01-02T09:00:00Z"),
            ),
            (
                "You've hit your usage limit. Try again at 3:05 PM.",
                Some("2026-04-21T06:05:00Z"),
            ),
            (
                "try again at Jul 23rd, 2026 4:15 AM",
                Some("2026-07-22T19:15:00Z"),
            ),
            ("try again in 2 days 17 hours", Some("2026-04-23T03:03:00Z")),
            (
                "Your quota will reset after 4h28m20s.",
                Some("2026-04-20T14:31:20Z"),
            ),
            (
                "usage limit reached. It will reset in 5 days 10 hours",
                Some("2026-04-25T20:03:00Z"),
            ),
            (
                "You have hit your ChatGPT usage limit (plus plan). Try again in ~5 min.",
                Some("2026-04-20T10:08:00Z"),
            ),
            (
                "You exceeded your current quota. Please retry in 42s.",
                Some("2026-04-20T10:03:42Z"),
            ),
            ("try again later", None),
            ("resets 99:99", None),
            ("try again in 99999999999999999999 days", None),
        ] {
            assert_eq!(
                reset_time(message, now, &tokyo)
                    .map(|time| time.to_string())
                    .as_deref(),
                expected,
                "{message}"
            );
        }
    }

    const LIMIT_MESSAGES: [&str; 6] = [
        "You've hit your limit · resets 8pm (Europe/Paris)",
        "weekly limit · resets Feb 29 at 12:30am (UTC)",
        "You've hit your usage limit. Try again at Jul 23rd, 2026 4:15 AM.",
        "429: quota exceeded, try again in 2 days 17 hours",
        "Your quota will reset after 4h28m20.5s.",
        "Claude AI usage limit reached|1776679380",
    ];

    proptest::proptest! {
        #![proptest_config(damaged_text::config(100))]

        #[test]
        fn any_limit_message_gets_a_class_and_no_reset_in_the_past(
            message in damaged_text::mangled(&LIMIT_MESSAGES),
        ) {
            let evidence = Evidence {
                error: Some(&message),
                http_status: None,
                stderr: "",
                exit_code: Some(1),
            };
            assert!(!classify(&evidence, &[]).to_string().is_empty());
            let now = "2026-04-20T10:03:00Z".parse().unwrap();
            assert!(reset_time(&message, now, &TimeZone::UTC).is_none_or(|reset| reset >= now));
        }
    }
}
