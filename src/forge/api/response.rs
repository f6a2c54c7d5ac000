//! A forge's answer, and what its status and headers mean.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::text;
use crate::forge::{ForgeError, Result};

/// What GitHub asks a client to wait after a rate limit that names no time.
const DEFAULT_RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    /// Their names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

#[derive(Deserialize)]
struct ErrorBody {
    message: String,
    #[serde(default)]
    errors: Option<serde_json::Value>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn is_not_modified(&self) -> bool {
        self.status == 304
    }

    /// Whether a list goes on after so many items. Gitea gives some lists only a count.
    pub fn has_more_than(&self, items: usize) -> bool {
        let total = self.header("x-total-count").and_then(|it| it.parse().ok());
        let links = self.header("link").unwrap_or_default();
        links.contains(r#"rel="next""#) || total.is_some_and(|total: usize| total > items)
    }

    /// Text that is not the expected JSON is most often a proxy's page during an outage.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.body)
            .map_err(|error| ForgeError::unavailable(format!("its answer cannot be read: {error}")))
    }

    pub fn into_success(self, path: &str) -> Result<Self> {
        if (200..300).contains(&self.status) || self.is_not_modified() {
            return Ok(self);
        }
        let message = match serde_json::from_str(&self.body) {
            Ok(ErrorBody { message, errors }) => match errors {
                Some(errors) => format!("{message} {errors}"),
                None => message,
            },
            Err(_) => self.body.clone(),
        };
        let status = self.status;
        let path = path.split('?').next().unwrap_or(path);
        let why = format!(
            "HTTP {status} for {path}: {}",
            text::headline(&message, 300)
        );
        let is_rate_limit = status == 429 || (status == 403 && message.contains("rate limit"));
        let retry_after = self.wait_asked_for(Timestamp::now());
        let retry_after = retry_after.or(is_rate_limit.then_some(DEFAULT_RATE_LIMIT_WAIT));
        if retry_after.is_some() || status >= 500 || status == 408 {
            return Err(ForgeError::Unavailable { why, retry_after });
        }
        Err(ForgeError::Refused { status, why })
    }

    fn wait_asked_for(&self, now: Timestamp) -> Option<Duration> {
        let until =
            |then: Timestamp| Duration::try_from(then.duration_since(now)).unwrap_or_default();
        if let Some(value) = self.header("retry-after") {
            let date = || jiff::fmt::rfc2822::parse(value).ok();
            let seconds = value.parse().ok().map(Duration::from_secs);
            return seconds.or_else(|| Some(until(date()?.timestamp())));
        }
        self.header("x-ratelimit-remaining")
            .filter(|it| *it == "0")?;
        let reset = self.header("x-ratelimit-reset")?.parse().ok()?;
        Some(until(Timestamp::from_second(reset).ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(status: u16, headers: &[(&str, &str)], body: &str) -> Response {
        let headers = headers
            .iter()
            .map(|(name, value)| ((*name).into(), (*value).into()));
        Response {
            status,
            headers: headers.collect(),
            body: body.to_owned(),
        }
    }

    #[test]
    fn each_way_of_asking_for_a_wait_is_understood() {
        let now = Timestamp::from_second(1000).unwrap();
        let wait = |headers: &[(&str, &str)]| {
            let wait = response(429, headers, "").wait_asked_for(now);
            wait.map(|wait| wait.as_secs())
        };
        assert_eq!(wait(&[("retry-after", "7")]), Some(7));
        assert_eq!(
            wait(&[("retry-after", "Thu, 01 Jan 1970 00:20:00 GMT")]),
            Some(200)
        );
        let reset = ("x-ratelimit-reset", "1030");
        assert_eq!(wait(&[("x-ratelimit-remaining", "0"), reset]), Some(30));
        assert_eq!(wait(&[("x-ratelimit-remaining", "9"), reset]), None);
    }

    #[test]
    fn a_rate_limit_is_an_outage_and_a_lack_of_permission_is_not() {
        let is_outage = |status, body| {
            let error = response(status, &[], body)
                .into_success("repos")
                .unwrap_err();
            matches!(error, ForgeError::Unavailable { .. })
        };
        assert!(is_outage(502, "<html>"));
        assert!(is_outage(403, r#"{"message": "a secondary rate limit"}"#));
        assert!(!is_outage(403, r#"{"message": "Forbidden"}"#));
    }
}
