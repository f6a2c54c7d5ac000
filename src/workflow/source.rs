//! The files that a workflow is made of, as text.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use super::address::{Address, Remote};
use crate::digest::Digest;
use crate::error::Error;

pub const MAX_FILE_BYTES: u64 = 8 << 20;
pub const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// The cache's folder in the state folder. Each folder in it is named by its commit.
pub const FETCHED: &str = "fetched-workflows";

#[derive(Debug)]
pub struct Source {
    /// How messages name the file.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// The root of its repository's files, if it was fetched.
    pub fn repository(&self) -> Option<&Path> {
        let is_root = |dir: &&Path| {
            dir.parent().is_some_and(|cache| cache.ends_with(FETCHED))
                && dir.file_name().and_then(|name| name.to_str()).is_some_and(is_commit_id)
        };
        self.path.ancestors().filter(is_root).last()
    }

    /// The file that this one names. Every name in a workflow goes through here, so a fetched one cannot reach the user's files.
    pub fn beside(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.dir().join(name);
        match self.repository() {
            Some(root) if !is_inside(&path, root) => {
                Err("a fetched workflow cannot name a file outside its repository".to_owned())
            }
            _ => Ok(path),
        }
    }

    /// For a file that this one names, and that could not be read.
    pub fn hint_for(&self, name: &str) -> String {
        let outside = |_| "its author must move the file into the repository, or take its text as an input".to_owned();
        self.beside(name).map_or_else(outside, |path| suggest_file(&path))
    }
}

pub fn is_commit_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Without `.` and, where it can be, without `..`. It follows no link.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match (part, tidied.file_name()) {
            (Component::ParentDir, Some(_)) => _ = tidied.pop(),
            _ => tidied.push(part),
        }
    }
    tidied
}

/// Both as it is written and with its links followed. A link that leads nowhere might come to lead outside.
fn is_inside(path: &Path, root: &Path) -> bool {
    let nearest = path.ancestors().find(|path| path.symlink_metadata().is_ok()).filter(|_| root.exists());
    let is_really = |path: &Path| {
        path.canonicalize().is_ok_and(|real| root.canonicalize().is_ok_and(|root| real.starts_with(root)))
    };
    tidy(path).starts_with(root) && nearest.is_none_or(is_really)
}

pub fn with_extension(stem: &Path) -> Option<PathBuf> {
    EXTENSIONS.iter().map(|extension| stem.with_added_extension(extension)).find(|path| path.is_file())
}

/// The file that an address names, among its repository's files. It may leave out the extension, or `/flow.yaml`.
pub fn workflow_in(root: &Path, address: &Address) -> Result<PathBuf, Error> {
    let (written, name) = (root.join(&address.path), address.path.display());
    let path = Some(written.clone())
        .filter(|path| path.is_file())
        .or_else(|| with_extension(&written))
        .or_else(|| with_extension(&written.join("flow")));
    match path {
        _ if !is_inside(path.as_ref().unwrap_or(&written), root) => {
            Err(Error::usage(format!("`{name}` in {} leads outside its repository", address.remote))
                .help("name a file that is in it"))
        }
        Some(path) => Ok(path),
        None => Err(Error::usage(format!("{} has no file `{name}`", address.remote)).help(suggest_file(&written))),
    }
}

/// A range of bytes in a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub source: Rc<Source>,
    pub span: Span,
}

impl Place {
    pub fn whole(source: &Rc<Source>) -> Self {
        Self { source: source.clone(), span: Span { start: 0, len: source.text.len() } }
    }

    pub fn text(&self) -> &str {
        self.source.text.get(self.span.start..self.span.start + self.span.len).unwrap_or_default()
    }

    /// Counting from 1, in characters.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = crate::text::head(&self.source.text, self.span.start);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.bytes().filter(|byte| *byte == b'\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    /// Where a part of a parsed string stands in the file.
    ///
    /// Quoting and folding move offsets, but the nth occurrence of a word in the value is its nth in the source.
    pub fn within(&self, value: &str, part: Span) -> Self {
        let Some(rest) = value.get(part.start..) else { return self.clone() };
        let whole = crate::text::head(rest, part.len);
        let word = whole.split(|c: char| c.is_whitespace() || "\"'\\".contains(c)).next().unwrap_or_default();
        let nth = value[..part.start].matches(word).count();
        let written = self.text();
        match written.match_indices(word).nth(nth) {
            Some((offset, _)) if !word.is_empty() => {
                let len = if written[offset..].starts_with(whole) { whole.len() } else { word.len() };
                Self { source: self.source.clone(), span: Span { start: self.span.start + offset, len } }
            }
            _ => self.clone(),
        }
    }
}

/// The byte at a line and a column, which count from 1.
pub fn offset_of(text: &str, line: usize, column: usize) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    start + text[start..].chars().take(column.saturating_sub(1)).map(char::len_utf8).sum::<usize>()
}

/// Reads files and remembers them, so that a run can keep a copy and later be rebuilt from it.
#[derive(Debug, Default)]
pub struct Files {
    texts: BTreeMap<PathBuf, String>,
    recent: Vec<Digest>,
    /// Where each repository's files are, or why they cannot be had.
    checkouts: BTreeMap<Remote, Result<PathBuf, Error>>,
    wanted: BTreeSet<Remote>,
}

impl Files {
    pub fn from_copy(texts: BTreeMap<PathBuf, String>) -> Self {
        Self { texts, ..Self::default() }
    }

    pub fn into_copy(self) -> BTreeMap<PathBuf, String> {
        self.texts
    }

    /// Stands for the contents of the files read since the last call.
    pub fn take_recent(&mut self) -> Vec<Digest> {
        std::mem::take(&mut self.recent)
    }

    /// None if it has yet to be fetched, and it is then among the wanted.
    pub fn checkout(&mut self, remote: &Remote) -> Option<Result<PathBuf, Error>> {
        let checkout = self.checkouts.get(remote).cloned();
        self.wanted.extend(checkout.is_none().then(|| remote.clone()));
        checkout
    }

    pub fn take_wanted(&mut self) -> BTreeSet<Remote> {
        std::mem::take(&mut self.wanted)
    }

    pub fn provide(&mut self, remote: Remote, checkout: Result<PathBuf, Error>) {
        self.checkouts.insert(remote, checkout);
    }

    pub fn read_beside(&mut self, source: &Source, name: &str) -> Result<Rc<Source>, String> {
        self.read(&source.beside(name)?)
    }

    pub fn read(&mut self, path: &Path) -> Result<Rc<Source>, String> {
        let path: PathBuf = std::path::absolute(path).map_err(|error| error.to_string())?.components().collect();
        if path.to_str().is_none() {
            return Err("its path is not valid Unicode".to_owned());
        }
        let text = match self.texts.get(&path) {
            Some(text) => text.clone(),
            None => {
                let text = super::built_in::text(&path).map_or_else(|| read_text(&path), |text| Ok(text.to_owned()))?;
                self.texts.insert(path.clone(), text.clone());
                text
            }
        };
        self.recent.push(Digest::of_bytes(text.as_bytes()));
        Ok(Rc::new(Source { name: short_name(&path), path, text }))
    }
}

/// A path as seen from the current folder, where it lies below that.
pub fn short_name(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let file = std::fs::File::open(path).map_err(|error| describe(&error))?;
    read_text_from(file)
}

pub fn read_text_from(reader: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| describe(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err("it is over the limit of 8 MiB".to_owned());
    }
    decode(bytes)
}

fn describe(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound => "there is no such file".to_owned(),
        std::io::ErrorKind::IsADirectory => "it is a folder".to_owned(),
        _ => error.to_string(),
    }
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty()).ok_or("it is not valid UTF-16; save it as UTF-8")
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
            format!("line {line} is not valid UTF-8; save the file as UTF-8")
        })?,
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

/// A hint for a file that could not be read.
pub fn suggest_file(path: &Path) -> String {
    let siblings = path.parent().and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten();
    let names: Vec<String> = siblings.take(10_000).filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    match crate::text::closest(&wanted, names.iter().map(String::as_str)).filter(|near| **near != wanted) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("flow looked at {}", path.components().collect::<PathBuf>().display()),
    }
}
