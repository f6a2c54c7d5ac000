//! Reads one task file: JSON, YAML, Markdown with front matter, or EDN.

use std::path::Path;
use std::rc::Rc;

use serde_json::{Value, json};

use super::edn;
use crate::workflow::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::workflow::files::read_text;
use crate::workflow::node::{At, Node};
use crate::workflow::paths::short_name;
use crate::workflow::source::{Place, Source, Span};
use crate::workflow::syntax;
use crate::workflow::task::{Task, id_from_stem};

const MAX_BYTES: usize = 1 << 20;

pub fn read(path: &Path) -> Result<Task, Vec<Diagnostic>> {
    let mut diagnostics = Diagnostics::default();
    let task = parse(path, &mut diagnostics).filter(|_| !diagnostics.has_errors());
    let mut task = task.ok_or_else(|| diagnostics.into_sorted())?;
    if task.id.is_empty() {
        task.id = id_from_stem(&path.file_stem().unwrap_or_default().to_string_lossy());
    }
    Ok(task)
}

fn parse(path: &Path, diagnostics: &mut Diagnostics) -> Option<Task> {
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let text = match &*extension {
        // Opening a named pipe would wait for ever.
        _ if !path.is_file() => Err("it is not a file".to_owned()),
        "json" | "jsonc" | "yaml" | "yml" | "md" | "markdown" | "edn" => read_text(path),
        _ => Err("a task file's name ends in .json, .yaml, .md or .edn".to_owned()),
    };
    let within_limit = |text: String| {
        (text.len() <= MAX_BYTES)
            .then_some(text)
            .ok_or("it is over 1 MiB".to_owned())
    };
    let unreadable =
        |why| diagnostics.error(Code::UnreadableFile, None, why).file = Some(short_name(path));
    let text = text.and_then(within_limit).map_err(unreadable).ok()?;
    let source = |text: &str| {
        Rc::new(Source {
            name: short_name(path),
            path: path.to_owned(),
            text: text.to_owned(),
        })
    };
    let whole = source(&text);
    let place = |start, len| Place {
        source: whole.clone(),
        span: Span { start, len },
    };

    let (value, root): (Value, Option<Node>) = match &*extension {
        "edn" => {
            let report = |(at, why): (usize, String)| {
                let at = text.floor_char_boundary(at.min(text.trim_end().len()));
                diagnostics
                    .error(Code::Syntax, place(at, 0), why)
                    .help(r#"write it as {:summary "Add a test"}"#);
            };
            (edn::parse(&text).map_err(report).ok()?, None)
        }
        "md" | "markdown" => {
            let Some((front, body)) = split_front_matter(&text) else {
                diagnostics
                    .error(Code::Syntax, place(0, 3), "the front matter never ends")
                    .help("end it with `---`");
                return None;
            };
            let root = syntax::parse(&source(front), diagnostics)?;
            (
                with_body(At::root(&whole, &root).to_json_as_spelt(), body),
                Some(root),
            )
        }
        _ => syntax::parse(&whole, diagnostics)
            .map(|root| (At::root(&whole, &root).to_json_as_spelt(), Some(root)))?,
    };
    let flaws = match Task::read(&value) {
        Ok(task) => return Some(task),
        Err(flaws) => flaws,
    };
    for flaw in flaws {
        let place = match (flaw.key, &root) {
            (Some(key), Some(root)) => At::root(&whole, root).key(&key).place(),
            (Some(key), None) => text
                .find(&format!(":{key}"))
                .map_or(place(0, 0), |at| place(at, key.len() + 1)),
            (None, _) => place(0, 0),
        };
        diagnostics
            .error(Code::InvalidValue, place, flaw.message)
            .help(flaw.help);
    }
    None
}

/// The front matter keeps its opening line, so that places in it are places in the file.
fn split_front_matter(text: &str) -> Option<(&str, &str)> {
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
        return Some(("", text));
    };
    let mut end = opening.len();
    for line in lines {
        if matches!(line.trim_end(), "---" | "...") {
            return Some((&text[..end], &text[end + line.len()..]));
        }
        end += line.len();
    }
    None
}

fn with_body(front: Value, body: &str) -> Value {
    let mut task = if front.is_null() { json!({}) } else { front };
    if task.is_object() && !body.trim().is_empty() {
        let written = task["description"].as_str().unwrap_or_default();
        task["description"] = format!("{written}\n\n{}", body.trim()).trim().into();
    }
    task
}
