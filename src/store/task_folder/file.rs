//! Reads one task file: JSON, YAML, Markdown with front matter, or EDN.

use std::path::Path;
use std::rc::Rc;

use serde_json::{Value, json};

use super::edn;
use crate::base::paths::short_name;
use crate::base::text_file::read_text;
use crate::loading::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::loading::node::{At, Node};
use crate::loading::source::{Place, Source, Span};
use crate::loading::syntax;
use crate::model::task::{Task, id_from_stem};

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum FileFormat {
    JsonOrYaml,
    Markdown,
    Edn,
}

impl FileFormat {
    fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_string_lossy().to_lowercase();
        match extension.as_str() {
            "json" | "jsonc" | "yaml" | "yml" => Some(Self::JsonOrYaml),
            "md" | "markdown" => Some(Self::Markdown),
            "edn" => Some(Self::Edn),
            _ => None,
        }
    }
}

/// Reads the task in a file. If it gives no id, the file's name does.
pub fn read(path: &Path) -> Result<Task, Vec<Diagnostic>> {
    let mut diagnostics = Diagnostics::default();
    let parsed = match TaskFile::open(path) {
        Ok(file) => file.parse(&mut diagnostics),
        Err(why) => {
            diagnostics.error(Code::UnreadableFile, None, why).file = Some(short_name(path));
            None
        }
    };
    let mut task = match parsed {
        Some(task) if !diagnostics.has_errors() => task,
        _ => return Err(diagnostics.into_sorted()),
    };
    if task.id.is_empty() {
        task.id = id_from_stem(&path.file_stem().unwrap_or_default().to_string_lossy());
    }
    Ok(task)
}

/// The text of a task file.
struct TaskFile {
    format: FileFormat,
    source: Rc<Source>,
}

/// What a task file holds, before it is read as a task.
struct Document {
    value: Value,
    /// The same fields with their places in the file. There are none for EDN.
    tree: Option<Node>,
}

impl TaskFile {
    /// The error says why the file cannot be a task.
    fn open(path: &Path) -> Result<Self, String> {
        // Opening a named pipe would wait for ever.
        if !path.is_file() {
            return Err("it is not a file".to_owned());
        }
        let Some(format) = FileFormat::of(path) else {
            return Err("a task file's name ends in .json, .yaml, .md or .edn".to_owned());
        };
        let text = read_text(path)?;
        if text.len() > MAX_BYTES {
            return Err("it is over 1 MiB".to_owned());
        }
        let source = source_of(path, text);
        Ok(Self { format, source })
    }

    fn parse(&self, diagnostics: &mut Diagnostics) -> Option<Task> {
        let document = match self.format {
            FileFormat::JsonOrYaml => self.parse_fields(&self.source, diagnostics)?,
            FileFormat::Markdown => self.parse_markdown(diagnostics)?,
            FileFormat::Edn => self.parse_edn(diagnostics)?,
        };
        let problems = match Task::read(&document.value) {
            Ok(task) => return Some(task),
            Err(problems) => problems,
        };
        for problem in problems {
            let place = match &problem.key {
                Some(key) => self.place_of_key(key, &document),
                None => self.place(0, 0),
            };
            diagnostics
                .error(Code::InvalidValue, place, problem.message)
                .help(problem.help);
        }
        None
    }

    /// Parses the JSON or YAML in `fields`, which is the whole file or the start of it.
    fn parse_fields(&self, fields: &Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Document> {
        let tree = syntax::parse(fields, diagnostics)?;
        Some(Document {
            value: At::root(&self.source, &tree).to_json_as_spelt(),
            tree: Some(tree),
        })
    }

    fn parse_markdown(&self, diagnostics: &mut Diagnostics) -> Option<Document> {
        let Some((front_matter, body)) = split_front_matter(&self.source.text) else {
            diagnostics
                .error(
                    Code::Syntax,
                    self.place(0, 3),
                    "the front matter never ends",
                )
                .help("end it with `---`");
            return None;
        };
        let front_matter = source_of(&self.source.path, front_matter.to_owned());
        let mut document = self.parse_fields(&front_matter, diagnostics)?;
        add_body_to_description(&mut document.value, body.trim());
        Some(document)
    }

    fn parse_edn(&self, diagnostics: &mut Diagnostics) -> Option<Document> {
        let text = &self.source.text;
        match edn::parse(text) {
            Ok(value) => Some(Document { value, tree: None }),
            Err(error) => {
                let offset = text.floor_char_boundary(error.offset.min(text.trim_end().len()));
                diagnostics
                    .error(Code::Syntax, self.place(offset, 0), error.message)
                    .help(r#"write it as {:summary "Add a test"}"#);
                None
            }
        }
    }

    fn place_of_key(&self, key: &str, document: &Document) -> Place {
        if let Some(tree) = &document.tree {
            return At::root(&self.source, tree).key(key).place();
        }
        let keyword = format!(":{key}");
        match self.source.text.find(&keyword) {
            Some(start) => self.place(start, keyword.len()),
            None => self.place(0, 0),
        }
    }

    fn place(&self, start: usize, len: usize) -> Place {
        Place {
            source: self.source.clone(),
            span: Span { start, len },
        }
    }
}

fn source_of(path: &Path, text: String) -> Rc<Source> {
    Rc::new(Source {
        name: short_name(path),
        path: path.to_owned(),
        text,
    })
}

/// Splits Markdown into its front matter, which may be empty, and its body. None if the front
/// matter never ends.
///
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

/// Adds the body of a Markdown file after whatever description its front matter gives.
fn add_body_to_description(fields: &mut Value, body: &str) {
    if fields.is_null() {
        *fields = json!({});
    }
    if fields.is_object() && !body.is_empty() {
        let written = fields["description"].as_str().unwrap_or_default();
        fields["description"] = format!("{written}\n\n{body}").trim().into();
    }
}
