//! Bounds one rendering or evaluation. Loops inside loops could otherwise hang the engine, or take all the memory.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const MOST_CPU: Duration = Duration::from_secs(3);
pub const MOST_GROWTH_BYTES: u64 = 128 << 20;
/// Most work is over before the first look, and so makes no system call.
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub const EXCEEDED: &str = "it is over the limit of 3 s or 128 MiB";

/// The lock is only for CEL, which wants its functions to be `Sync`.
pub struct Allowance(Mutex<Looks>);

struct Looks {
    last_at: Instant,
    first: Option<(Duration, u64)>,
    is_spent: bool,
}

/// The process's time on the processor, which a busy or sleeping machine does not add to, and its peak memory.
fn usage() -> (Duration, u64) {
    // SAFETY: getrusage fills in the struct, for which zeroes are a valid start.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    let length =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let bytes = usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 };
    (length(usage.ru_utime) + length(usage.ru_stime), bytes)
}

impl Allowance {
    pub fn new() -> Self {
        Self(Mutex::new(Looks {
            last_at: Instant::now(),
            first: None,
            is_spent: false,
        }))
    }

    pub fn is_spent(&self) -> bool {
        let Ok(mut looks) = self.0.lock() else {
            return true;
        };
        if !looks.is_spent && looks.last_at.elapsed() > LOOK_EVERY {
            let now = usage();
            let first = *looks.first.get_or_insert(now);
            looks.is_spent = now.0.saturating_sub(first.0) > MOST_CPU
                || now.1.saturating_sub(first.1) > MOST_GROWTH_BYTES;
            looks.last_at = Instant::now();
        }
        looks.is_spent
    }
}
