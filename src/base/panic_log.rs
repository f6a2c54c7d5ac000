//! Lets tests see a panic in a process whose standard error nobody reads, such as a keeper or a
//! detached engine.

use std::fs::File;
use std::io::Write;

/// Tests set this variable to the path of a file. Every flow process inherits it.
const VARIABLE: &str = "__FLOW_PANIC_LOG";

/// Has each panic of this process added to the file that the variable names, if it is set.
pub fn enable_if_asked() {
    let Some(path) = std::env::var_os(VARIABLE) else {
        return;
    };
    let print_as_usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if let Ok(mut log) = File::options().append(true).create(true).open(&path) {
            let _ = writeln!(log, "{panic}");
        }
        print_as_usual(panic);
    }));
}
