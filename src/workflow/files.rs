//! Reads the files that a workflow is made of, however they were saved.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::address::Remote;
use super::paths::short_name;
use super::source::Source;
use crate::digest::Digest;
use crate::error::Error;

pub const MAX_FILE_BYTES: u64 = 8 << 20;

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
        Self {
            texts,
            ..Self::default()
        }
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
        self.wanted
            .extend(checkout.is_none().then(|| remote.clone()));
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
        let path: PathBuf = std::path::absolute(path)
            .map_err(|error| error.to_string())?
            .components()
            .collect();
        if path.to_str().is_none() {
            return Err("its path is not valid Unicode".to_owned());
        }
        let text = match self.texts.get(&path) {
            Some(text) => text.clone(),
            None => {
                let text = super::built_in::text(&path)
                    .map_or_else(|| read_text(&path), |text| Ok(text.to_owned()))?;
                self.texts.insert(path.clone(), text.clone());
                text
            }
        };
        self.recent.push(Digest::of_bytes(text.as_bytes()));
        Ok(Rc::new(Source {
            name: short_name(&path),
            path,
            text,
        }))
    }
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let file = std::fs::File::open(path).map_err(|error| describe(&error))?;
    read_text_from(file)
}

pub fn read_text_from(reader: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| describe(&error))?;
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
        String::from_utf16(&units)
            .ok()
            .filter(|_| rest.is_empty())
            .ok_or("it is not valid UTF-16; save it as UTF-8")
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0xff, 0, 1..=0xff, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0xff, 0, 1..=0xff, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
            format!("line {line} is not valid UTF-8; save the file as UTF-8")
        })?,
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(if text.contains('\n') {
        text
    } else {
        text.replace('\r', "\n")
    })
}
