//! The cockpit's page in real Chromium.

use std::time::Instant;

use crate::browser::Browser;
use crate::measure::report;
use crate::support::{Project, wait_until};

/// From asking for the page until it lists every file and shows the first file's coloured lines. The
/// server is new, so it has loaded no grammar yet.
pub fn large_diff() {
    let project = Project::new();
    project.real_tool("seq");
    let script = r#"seq 30000 >Cargo.lock
for n in $(seq 499); do seq 40 | sed "s/.*/const a$n = f(&, 'text'); \/\/ why/" >file$n.js; done"#;
    let workflow = serde_json::json!({ "phases": { "a": { "run": script } } });
    let run = project.run(&workflow.to_string(), 0);
    let browser = Browser::open(&project);
    let mut times = Vec::new();
    for _ in 0..5 {
        let server = project.spawn(&["ui", "--port", "0", "--no-open"]);
        wait_until("the address", || server.stdout().contains('\n'));
        let page = format!("/runs/{}/diff?", run["id"].as_str().unwrap());
        let began = Instant::now();
        browser.visit(&server.stdout().trim().replace("/?", &page));
        let is_usable = "document.querySelectorAll('.file').length == 500 && !!document.querySelector('.token-keyword')";
        wait_until("the diff", || browser.evaluate(is_usable) == true);
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    report(
        "a diff of 500 files with a lock file of 30,000 lines",
        times[2],
        1000.0,
        "ms",
    );
}
