//! How often a pull request is polled: the less that happens, the less often.

use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::loading::forms::parse_duration;

const VARIABLE: &str = "FLOW_POLL_INTERVAL";
const SHORTEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The pause that the user has fixed, if they have.
pub fn fixed_poll_interval() -> Result<Option<Duration>> {
    let Some(written) = std::env::var(VARIABLE).ok().filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    match parse_duration(&written) {
        Ok(interval) if !interval.is_zero() => Ok(Some(interval)),
        _ => Err(Error::usage(format!(
            "{VARIABLE} is `{written}`, which is no duration above 0"
        ))
        .help("write it as in 30s or 5m")),
    }
}

pub struct Pace {
    fixed: Option<Duration>,
    next: Duration,
}

impl Pace {
    pub fn new() -> Result<Self> {
        Ok(Self {
            fixed: fixed_poll_interval()?,
            next: SHORTEST_PAUSE,
        })
    }

    /// Goes back to the shortest pause, since something has happened.
    pub fn hurry(&mut self) {
        self.next = SHORTEST_PAUSE;
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause + pause / 2).min(LONGEST_PAUSE);
        self.fixed.unwrap_or(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_grows_to_five_minutes_until_something_happens() {
        let mut pace = Pace {
            fixed: None,
            next: SHORTEST_PAUSE,
        };
        let pauses: Vec<_> = (0..9).map(|_| pace.next_pause().as_secs()).collect();
        assert_eq!(pauses, [20, 30, 45, 67, 101, 151, 227, 300, 300]);
        pace.hurry();
        assert_eq!(pace.next_pause(), SHORTEST_PAUSE);
    }
}
