//! Limits the time and memory of one rendering or evaluation.
//!
//! Loops inside loops could otherwise hang the engine, or take all the memory.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const MAX_CPU_TIME: Duration = Duration::from_secs(3);
pub const MAX_MEMORY_GROWTH_BYTES: u64 = 128 << 20;

/// The time between measurements. Most work is over before the first, and so makes no system call.
const MEASURE_EVERY: Duration = Duration::from_millis(2);

pub const OVER_LIMIT_MESSAGE: &str = "it is over the limit of 3 s or 128 MiB";

/// The limit on one rendering or evaluation, which has to ask [`Self::is_exceeded`] as it goes.
///
/// It holds a lock only because CEL wants its functions to be `Sync`.
pub struct ResourceLimit(Mutex<Measurements>);

struct Measurements {
    last_measured_at: Instant,
    /// The first measurement, with which the later ones are compared.
    baseline: Option<Usage>,
    is_exceeded: bool,
}

/// What the whole process has used so far.
#[derive(Clone, Copy)]
struct Usage {
    /// Time on the processor. Unlike the clock's time, a busy or sleeping machine adds none.
    cpu_time: Duration,
    peak_memory_bytes: u64,
}

impl Usage {
    fn measure() -> Self {
        // SAFETY: getrusage fills in the struct, for which zeroes are a valid start.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
            usage
        };
        let to_duration =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let bytes_per_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        Self {
            cpu_time: to_duration(usage.ru_utime) + to_duration(usage.ru_stime),
            peak_memory_bytes: usage.ru_maxrss as u64 * bytes_per_unit,
        }
    }

    fn is_over_limit_since(self, baseline: Self) -> bool {
        let cpu_time = self.cpu_time.saturating_sub(baseline.cpu_time);
        let growth = self
            .peak_memory_bytes
            .saturating_sub(baseline.peak_memory_bytes);
        cpu_time > MAX_CPU_TIME || growth > MAX_MEMORY_GROWTH_BYTES
    }
}

impl ResourceLimit {
    pub fn start() -> Self {
        Self(Mutex::new(Measurements {
            last_measured_at: Instant::now(),
            baseline: None,
            is_exceeded: false,
        }))
    }

    /// Whether the work has used too much. Once that is so, it stays so.
    pub fn is_exceeded(&self) -> bool {
        let Ok(mut measurements) = self.0.lock() else {
            return true;
        };
        if !measurements.is_exceeded && measurements.last_measured_at.elapsed() > MEASURE_EVERY {
            let usage = Usage::measure();
            let baseline = *measurements.baseline.get_or_insert(usage);
            measurements.is_exceeded = usage.is_over_limit_since(baseline);
            measurements.last_measured_at = Instant::now();
        }
        measurements.is_exceeded
    }
}
