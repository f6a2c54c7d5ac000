//! The data of each page of the cockpit. `frontend/web/page/api.d.ts` has the same types.

mod calls;
pub mod changes;
mod concerns;
mod conversation;
mod file_lines;
mod harnesses;
mod panels;
mod phase;
mod run;
mod run_list;
mod start_form;
mod tasks;

pub use calls::{CallPage, call, calls};
pub use concerns::{Concern, concerns};
pub use conversation::{Entry, conversation};
pub use file_lines::{FileLines, file_lines};
pub use harnesses::{HarnessCard, HarnessUse, harnesses};
pub use panels::panels;
pub use phase::phase;
pub use run::{run, values};
pub use run_list::{ListedRun, RunFilter, RunList, run_list};
pub use start_form::{StartForm, start_form};
pub use tasks::task_boards;

/// The most that a page shows of a prompt, an output or an error.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// Part of a long list.
#[derive(serde::Serialize)]
pub struct Page<T> {
    items: Vec<T>,
    /// How many items of the list come before these.
    earlier: usize,
    /// How many items of the list come after these.
    later: usize,
}

impl<T> Page<T> {
    /// One page of a list. Pages are counted from its end, so page 0 holds the latest items.
    pub fn from_end(mut all: Vec<T>, size: usize, number: usize) -> Self {
        let later = number.saturating_mul(size).min(all.len());
        all.truncate(all.len() - later);
        let earlier = all.len().saturating_sub(size);
        Self {
            items: all.split_off(earlier),
            earlier,
            later,
        }
    }

    /// The page that follows the first `skipped` items of a list.
    fn after(all: Vec<T>, skipped: usize, size: usize) -> Self {
        let earlier = skipped.min(all.len());
        let later = (all.len() - earlier).saturating_sub(size);
        Self {
            items: all.into_iter().skip(earlier).take(size).collect(),
            earlier,
            later,
        }
    }

    fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page {
            items: self.items.into_iter().map(convert).collect(),
            earlier: self.earlier,
            later: self.later,
        }
    }
}
