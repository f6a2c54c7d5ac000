//! The cockpit: its page, which is compiled in, and the data of each of its views.

mod harnesses;
mod panels;
mod views;

pub use harnesses::{HarnessCard, HarnessUse, harnesses};
pub use panels::panels;
pub use views::{CallPage, call, calls, phase, task_boards};

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal: $kind:expr),*) => { [$((concat!("/page/", $name), $kind, include_str!(concat!("page/", $name)))),*] };
}

const FILES: [(&str, &str, &str); 13] = files![
    "style.css": "text/css; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "main.js": SCRIPT,
    "dom.js": SCRIPT,
    "server.js": SCRIPT,
    "parts.js": SCRIPT,
    "lists.js": SCRIPT,
    "run.js": SCRIPT,
    "graph.js": SCRIPT,
    "calls.js": SCRIPT,
    "reviews.js": SCRIPT,
    "tasks.js": SCRIPT,
    "diff.js": SCRIPT
];

/// The content type and the text at an address. Every view's address gives the one page, which holds no data.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    if ["/", "/harnesses"].contains(&path) || path.starts_with("/runs/") {
        return Some(("text/html; charset=utf-8", include_str!("page/index.html")));
    }
    FILES
        .iter()
        .find(|(address, ..)| *address == path)
        .map(|(_, kind, text)| (*kind, *text))
}

/// Part of a long list. Page 0 is its end.
#[derive(serde::Serialize)]
pub struct Page<T> {
    items: Vec<T>,
    /// How many items come before these, and after them.
    earlier: usize,
    later: usize,
}

impl<T> Page<T> {
    fn of<S>(all: Vec<S>, size: usize, number: usize, show: impl FnMut(S) -> T) -> Self {
        let later = number.saturating_mul(size).min(all.len());
        let earlier = (all.len() - later).saturating_sub(size);
        let shown = all.len() - later - earlier;
        Self {
            items: all
                .into_iter()
                .skip(earlier)
                .take(shown)
                .map(show)
                .collect(),
            earlier,
            later,
        }
    }
}

/// Text from an agent or a file: printable, and of a size that a page can hold.
fn shown(text: &str, most_bytes: usize) -> String {
    crate::text::printable(&crate::text::abridge(text, most_bytes)).into_owned()
}
