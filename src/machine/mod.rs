//! What runs share: the state folder, file locks, and the environment that they inherit.

mod cool_down;
pub mod environment;
mod files;
mod home;
mod lock;
pub mod processes;
mod slots;
pub mod trash;

pub use cool_down::CoolDown;
pub use files::{create_file, disk_usage, remove_all, replace_file};
pub use home::Home;
pub use lock::Lock;
pub use slots::{Admission, LENDER, MachineCaps, Ticket, census};

const GIB: u64 = 1 << 30;

/// One agent process for each 2 GiB of memory.
pub fn default_agent_cap() -> u32 {
    // SAFETY: sysconf only reads a system setting.
    let (pages, page_size) = unsafe {
        (
            libc::sysconf(libc::_SC_PHYS_PAGES),
            libc::sysconf(libc::_SC_PAGESIZE),
        )
    };
    let memory = (pages.max(0) as u64).saturating_mul(page_size.max(0) as u64);
    ((memory + GIB) / (2 * GIB)).clamp(3, 16) as u32
}

pub fn default_command_cap() -> u32 {
    std::thread::available_parallelism()
        .map_or(1, |cores| cores.get() as u32)
        .max(4)
}
