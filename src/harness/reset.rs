//! Reads from a limit message when the limit resets.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
/// A reset that passed less long ago than this is late, not tomorrow's.
const LATE: SignedDuration = SignedDuration::from_hours(1);
const WHEN_LATE: SignedDuration = SignedDuration::from_mins(1);

const AFTER: &str = r"(?i)(?:resets? (?:in|after)|again in) ((?:[\d.]+ ?[a-z]+[, ]*(?:and )?)+)";
const PART: &str = r"(?i)([\d.]+) ?(ms|[wdhms])";
const AT: &str = r"(?ix) (?:resets?(?:\ at|\ on)?|again\ at)\x20
    (?: (?<month>[a-z]{3})[a-z]*\ (?<day>\d{1,2})(?:st|nd|rd|th)?,?\ (?:(?<year>\d{4}),?\ )?(?:at\ )? )?
    (?<hour>\d{1,2}) (?::(?<minute>\d\d))? \ ?(?<half>[ap]m)? (?:\ \((?<zone>[^)]+)\))?";

/// A time with no zone is in `local`.
pub fn reset_time(message: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let find = |pattern| Regex::new(pattern).ok()?.captures(message);
    match find(AFTER) {
        Some(found) => now.checked_add(length(&found[1])?).ok(),
        None => moment(&find(AT)?, now, local),
    }
}

fn length(words: &str) -> Option<SignedDuration> {
    let seconds = |part: Captures| {
        let unit = match &*part[2].to_lowercase() {
            "w" => 604_800.0,
            "d" => 86_400.0,
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        Some(part[1].parse::<f64>().ok()? * unit)
    };
    let total = Regex::new(PART)
        .ok()?
        .captures_iter(words)
        .map(seconds)
        .sum::<Option<f64>>()?;
    SignedDuration::try_from_secs_f64(total)
        .ok()
        .filter(SignedDuration::is_positive)
}

fn moment(found: &Captures, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let text = |name| found.name(name).map(|part| part.as_str().to_lowercase());
    let number = |name| text(name).and_then(|digits| digits.parse::<i8>().ok());
    let hour = match text("half").as_deref() {
        Some(half) => number("hour")? % 12 + if half == "pm" { 12 } else { 0 },
        None => number("minute").and(number("hour"))?,
    };
    let time = Time::new(hour, number("minute").unwrap_or(0), 0, 0).ok()?;
    let zone = found.name("zone").map_or_else(
        || Some(local.clone()),
        |zone| TimeZone::get(zone.as_str()).ok(),
    )?;
    let today = now.to_zoned_datetime(zone.clone()).date();
    let dates = match (
        text("month"),
        text("year").and_then(|year| year.parse().ok()),
    ) {
        (Some(month), year) => {
            let month = MONTHS.iter().position(|name| *name == month)? as i8 + 1;
            let years = year.map_or(
                vec![today.year() - 1, today.year(), today.year() + 1],
                |year| vec![year],
            );
            years
                .into_iter()
                .filter_map(|year| Date::new(year, month, number("day")?).ok())
                .collect()
        }
        (None, _) => vec![today.yesterday().ok()?, today, today.tomorrow().ok()?],
    };
    let mut moments = dates
        .into_iter()
        .filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok());
    let next = moments.find(|moment| now.duration_since(*moment) < LATE)?;
    if next > now {
        Some(next)
    } else {
        now.checked_add(WHEN_LATE).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resets_are_read_in_their_own_zone_and_never_a_day_late() {
        let (now, tokyo) = (
            "2026-04-20T10:03:00Z".parse().unwrap(),
            TimeZone::fixed(jiff::tz::offset(9)),
        );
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
        #![proptest_config(crate::mangle::config(100))]

        #[test]
        fn any_limit_message_gets_a_class_and_no_reset_in_the_past(message in crate::mangle::mangled(&LIMIT_MESSAGES)) {
            let evidence = crate::harness::Evidence { error: Some(&message), http_status: None, stderr: "", exit_code: Some(1) };
            assert!(!crate::harness::classify(&evidence, &[]).to_string().is_empty());
            let now = "2026-04-20T10:03:00Z".parse().unwrap();
            assert!(reset_time(&message, now, &TimeZone::UTC).is_none_or(|reset| reset >= now));
        }
    }
}
