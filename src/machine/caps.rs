//! The limits on how many calls run at once on a machine.

use indexmap::IndexMap;

const GIB: u64 = 1 << 30;

/// The most agent processes that may run at once, counted across all runs on the machine.
#[derive(Clone, Debug, PartialEq)]
pub struct MachineCaps {
    pub total: u32,
    /// The caps of the harnesses that have one of their own, by name.
    pub per_harness: IndexMap<String, u32>,
}

/// The default cap on agent processes: one for each 2 GiB of memory, from 3 to 16.
pub fn default_agent_cap() -> u32 {
    // SAFETY: sysconf only reads a system setting.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    // SAFETY: as above.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    let memory = (pages.max(0) as u64).saturating_mul(page_size.max(0) as u64);
    let rounded_to_nearest = (memory + GIB) / (2 * GIB);
    rounded_to_nearest.clamp(3, 16) as u32
}

/// The default cap on commands: one for each core, and at least 4.
pub fn default_command_cap() -> u32 {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    cores.max(4)
}
