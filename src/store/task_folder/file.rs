//! Reads one task file: JSON, JSON Lines, YAML, Markdown with front matter, or EDN.

use std::path::Path;
use std::rc::Rc;

use serde_json::{Value, json};

use super::{edn, list};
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
    JsonLines,
    Markdown,
    Edn,
}

impl FileFormat {
    fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_string_lossy().to_lowercase();
        match extension.as_str() {
            "json" | "jsonc" | "yaml" | "yml" => Some(Self::JsonOrYaml),
            "jsonl" => Some(Self::JsonLines),
            "md" | "markdown" => Some(Self::Markdown),
            "edn" => Some(Self::Edn),
            _ => None,
        }
    }
}

/// What a task file holds.
pub enum Contents {
    One(Rc<Task>),
    /// Each task of a list, with the name of the file that it gets when it is taken.
    List(Vec<(Rc<Task>, String)>),
}

/// Reads the tasks in a file. The file's name gives an id to each that has none.
pub fn read(path: &Path) -> Result<Contents, Vec<Diagnostic>> {
    let mut diagnostics = Diagnostics::default();
    let parsed = match TaskFile::open(path) {
        Ok(file) => file.parse(&mut diagnostics),
        Err(why) => {
            diagnostics.error(Code::UnreadableFile, None, why).file = Some(short_name(path));
            None
        }
    };
    match parsed {
        Some(contents) if !diagnostics.has_errors() => Ok(contents),
        _ => Err(diagnostics.into_sorted()),
    }
}

/// Reads a file that must hold just one task.
pub fn read_one(path: &Path) -> Result<Task, Vec<Diagnostic>> {
    if let Contents::One(task) = read(path)? {
        return Ok(Rc::unwrap_or_clone(task));
    }
    let mut diagnostics = Diagnostics::default();
    let message = "this is a list, not a task; put the file in a task folder's pending/";
    diagnostics.error(Code::InvalidValue, None, message).file = Some(short_name(path));
    Err(diagnostics.into_sorted())
}

/// The text of a task file.
struct TaskFile {
    format: FileFormat,
    source: Rc<Source>,
}

/// What a task file holds, before it is read as a task.
struct Document {
    value: Value,
    /// The same fields with their places in the file. There are none for EDN and JSON Lines.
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
            return Err("a task file's name ends in .json, .jsonl, .yaml, .md or .edn".to_owned());
        };
        let text = read_text(path)?;
        if text.len() > MAX_BYTES {
            return Err("it is over 1 MiB".to_owned());
        }
        let source = source_of(path, text);
        Ok(Self { format, source })
    }

    fn parse(&self, diagnostics: &mut Diagnostics) -> Option<Contents> {
        let document = match self.format {
            FileFormat::JsonOrYaml => self.parse_fields(&self.source, diagnostics)?,
            FileFormat::JsonLines => self.parse_json_lines(diagnostics)?,
            FileFormat::Markdown => self.parse_markdown(diagnostics)?,
            FileFormat::Edn => self.parse_edn(diagnostics)?,
        };
        let stem = self.source.path.file_stem().unwrap_or_default();
        let stem = id_from_stem(&stem.to_string_lossy());
        let root = document
            .tree
            .as_ref()
            .map(|tree| At::root(&self.source, tree));
        let Some((keys, items)) = list::find(&document.value) else {
            let task = self.read_task(&document.value, root, stem, diagnostics)?;
            return Some(Contents::One(task));
        };
        let list_at = root.map(|root| keys.iter().fold(root, |at, key| at.key(key)));
        let mut tasks = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let at = list_at.map(|at| at.item(index));
            let default_id = format!("{stem}-{}", index + 1);
            if let Some(task) = self.read_task(item, at, default_id, diagnostics) {
                let file = list::own_file_name(&stem, &task);
                tasks.push((task, file));
            }
        }
        Some(Contents::List(tasks))
    }

    /// `at` is the place of `value`, in a format that has places.
    fn read_task(
        &self,
        value: &Value,
        at: Option<At>,
        default_id: String,
        diagnostics: &mut Diagnostics,
    ) -> Option<Rc<Task>> {
        let problems = match Task::read(value) {
            Ok(task) if task.id.is_empty() => {
                let id = default_id;
                return Some(Rc::new(Task { id, ..task }));
            }
            Ok(task) => return Some(Rc::new(task)),
            Err(problems) => problems,
        };
        for problem in problems {
            let place = match (at, &problem.key) {
                (Some(at), Some(key)) => at.key(key).place(),
                (Some(at), None) if matches!(self.format, FileFormat::JsonOrYaml) => at.place(),
                (None, Some(key)) if matches!(self.format, FileFormat::Edn) => {
                    self.place_of_keyword(key)
                }
                _ => self.place(0, 0),
            };
            diagnostics
                .error(Code::InvalidValue, place, problem.message)
                .help(problem.help);
        }
        None
    }

    fn parse_json_lines(&self, diagnostics: &mut Diagnostics) -> Option<Document> {
        let mut values = serde_json::Deserializer::from_str(&self.source.text).into_iter::<Value>();
        match values.by_ref().collect() {
            Ok(value) => Some(Document { value, tree: None }),
            Err(error) => {
                let place = self.place(values.byte_offset(), 0);
                diagnostics.error(Code::Syntax, place, error.to_string());
                None
            }
        }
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

    /// Where an EDN file first has this key.
    fn place_of_keyword(&self, key: &str) -> Place {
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
