//! The files of the cockpit's page, which are compiled into the binary.

const SCRIPT: &str = "text/javascript; charset=utf-8";

pub struct PageFile {
    /// Its name in the folder `page`. It is served at `/page/<name>`.
    name: &'static str,
    pub content_type: &'static str,
    pub text: &'static str,
}

macro_rules! page_file {
    ($name:literal, $content_type:expr) => {
        PageFile {
            name: $name,
            content_type: $content_type,
            text: include_str!(concat!("page/", $name)),
        }
    };
}

const INDEX: &PageFile = &page_file!("index.html", "text/html; charset=utf-8");

const ASSETS: &[PageFile] = &[
    page_file!("style.css", "text/css; charset=utf-8"),
    page_file!("icon.svg", "image/svg+xml"),
    page_file!("call.js", SCRIPT),
    page_file!("call_rows.js", SCRIPT),
    page_file!("comments.js", SCRIPT),
    page_file!("concerns.js", SCRIPT),
    page_file!("diff.js", SCRIPT),
    page_file!("diff_file.js", SCRIPT),
    page_file!("diff_lines.js", SCRIPT),
    page_file!("dom.js", SCRIPT),
    page_file!("drafts.js", SCRIPT),
    page_file!("forms.js", SCRIPT),
    page_file!("frame.js", SCRIPT),
    page_file!("graph.js", SCRIPT),
    page_file!("harnesses.js", SCRIPT),
    page_file!("keys.js", SCRIPT),
    page_file!("main.js", SCRIPT),
    page_file!("markdown.js", SCRIPT),
    page_file!("overrides.js", SCRIPT),
    page_file!("overview.js", SCRIPT),
    page_file!("page_state.js", SCRIPT),
    page_file!("parts.js", SCRIPT),
    page_file!("phase.js", SCRIPT),
    page_file!("reviews.js", SCRIPT),
    page_file!("run.js", SCRIPT),
    page_file!("run_list.js", SCRIPT),
    page_file!("server.js", SCRIPT),
    page_file!("start.js", SCRIPT),
    page_file!("steering.js", SCRIPT),
    page_file!("tasks.js", SCRIPT),
    page_file!("timeline.js", SCRIPT),
    page_file!("worth.js", SCRIPT),
];

/// The file at an address. The address of every view gives index.html, whose scripts then fetch
/// that view's data.
pub fn at(address: &str) -> Option<&'static PageFile> {
    if ["/", "/harnesses", "/start", "/worth"].contains(&address) || address.starts_with("/runs/") {
        return Some(INDEX);
    }
    let name = address.strip_prefix("/page/")?;
    ASSETS.iter().find(|file| file.name == name)
}
