//! What all runs on a machine share: the state folder, slots for agents, and cool-downs.

mod caps;
mod cool_down;
mod home;
mod slots;
pub mod trash;
pub mod warm;

pub use crate::model::CoolDown;
pub use caps::{MachineCaps, default_agent_cap, default_command_cap};
pub use home::{FETCHED, Home};
pub use slots::{Admission, LENDER, Ticket, census};
