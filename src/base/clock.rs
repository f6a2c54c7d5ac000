//! The source of the time of day, which tests replace.

use jiff::Timestamp;

/// Tells the time of day. Waits are left to tokio's timers, which a test can pause by itself.
pub trait Clock {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
