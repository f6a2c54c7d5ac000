//! How to mend a mistake: words for a person, and sometimes an edit that an editor can make.

use std::path::Path;

use super::node::{At, Kind};
use super::source::{Place, Span};
use crate::base::paths::{similar_file_name, suggest_file};
use crate::base::text;

pub struct Help {
    pub text: String,
    remedy: Option<Remedy>,
}

enum Remedy {
    /// Replace a word, which is somewhere in the place of the mistake.
    Rename {
        wrong: String,
        right: String,
    },
    Edit(Fix),
}

/// An edit that mends a mistake. Its place is not always that of the mistake.
#[derive(Clone, Debug)]
pub struct Fix {
    pub title: String,
    pub place: Place,
    pub replacement: String,
}

impl From<String> for Help {
    fn from(text: String) -> Self {
        Self { text, remedy: None }
    }
}

impl From<&str> for Help {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Help {
    pub fn did_you_mean(wrong: &str, right: &str) -> Self {
        let remedy = Remedy::Rename {
            wrong: wrong.to_owned(),
            right: right.to_owned(),
        };
        Self {
            text: text::did_you_mean(right),
            remedy: Some(remedy),
        }
    }

    /// For an unknown name, this gives the closest known name, or else lists the known ones.
    pub fn for_name<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        match text::closest(name, known.iter().copied()) {
            Some(nearest) => Self::did_you_mean(name, nearest),
            None => text::list_choices(&known).into(),
        }
    }

    /// For a file that could not be read.
    pub fn for_file(path: &Path) -> Self {
        let wanted = path.file_name().unwrap_or_default().to_string_lossy();
        match similar_file_name(path) {
            Some(nearest) => Self::did_you_mean(&wanted, &nearest),
            None => suggest_file(path).into(),
        }
    }

    pub fn with_fix(self, fix: impl Into<Option<Fix>>) -> Self {
        Self {
            remedy: fix.into().map(Remedy::Edit),
            ..self
        }
    }

    /// CEL would read such a name as a subtraction.
    pub fn renames_to_hyphenated_name(&self) -> bool {
        matches!(&self.remedy, Some(Remedy::Rename { right, .. }) if right.contains('-'))
    }

    /// The edit for a mistake at `place`. None if it is not certain which word to replace.
    pub(super) fn fix_at(&self, place: &Place) -> Option<Fix> {
        let (wrong, right) = match self.remedy.as_ref()? {
            Remedy::Edit(fix) => return Some(fix.clone()),
            Remedy::Rename { wrong, right } => (wrong, right),
        };
        let mut occurrences = text::find_whole_words(place.text(), wrong);
        let offset = occurrences.next()?;
        // Any other character may need quotes, and the word may or may not be inside some.
        let is_plain = right
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./".contains(c));
        if occurrences.next().is_some() || !is_plain {
            return None;
        }
        let span = Span {
            start: place.span.start + offset,
            len: wrong.len(),
        };
        Some(Fix {
            title: format!("Change to `{right}`"),
            place: Place::new(&place.source, span),
            replacement: right.clone(),
        })
    }
}

impl Fix {
    /// Adds a name to the list under `key` in the map at `at`, and makes that list if there is none.
    ///
    /// The new text has the style of the text around it. None if the style is not one of the usual
    /// ones.
    pub fn add_to_list(at: At, key: &str, name: &str) -> Option<Self> {
        if [Some(at), at.get(key)]
            .into_iter()
            .flatten()
            .any(has_yaml_marks)
        {
            return None;
        }
        let first_key = at.key(at.keys().next()?).key_place();
        let is_json = first_key.text().starts_with('"');
        let spell = |word: &str| match is_json {
            true => format!("\"{word}\""),
            false => word.to_owned(),
        };
        let spelt_name = spell(name);
        let (place, replacement) = match at.get(key).map(|list| (list, &list.node.kind)) {
            None => {
                let entry = format!("{}: [{spelt_name}]", spell(key));
                insert_before(&first_key, &entry, is_json)?
            }
            Some((list, Kind::String(_))) => {
                let place = list.place();
                let replacement = format!("[{}, {spelt_name}]", place.text());
                (place, replacement)
            }
            Some((list, Kind::List(items))) if !items.is_empty() => {
                insert_before(&list.item(0).place(), &spelt_name, is_json)?
            }
            Some(_) => return None,
        };
        // A value that comes through a YAML merge key is written elsewhere, and others may use it too.
        let is_written_here = place.span.start > at.key_place().span.start;
        is_written_here.then(|| Self {
            title: format!("Add `{name}` to `{key}`"),
            place,
            replacement,
        })
    }
}

/// Whether a value has an anchor or a tag, is an alias, or is a block of text. An edit of such a
/// value may reach others that share it, or break its form.
fn has_yaml_marks(at: At) -> bool {
    let after_key = at.source.text.get(at.key_place().span.end()..);
    let value = after_key
        .unwrap_or_default()
        .trim_start()
        .trim_start_matches(':');
    value.trim_start().starts_with(['&', '*', '!', '|', '>'])
}

/// The edit that puts a new entry or item before the first one of a map or a list.
fn insert_before(first: &Place, new: &str, is_json: bool) -> Option<(Place, String)> {
    let start = first.span.start;
    let before = text::head(&first.source.text, start);
    let line_before = before.rsplit('\n').next().unwrap_or_default();
    let is_in_brackets = before.trim_end().ends_with(['{', '[']);
    let starts_line = matches!(line_before.trim(), "" | "-");
    let replacement = match (starts_line, is_in_brackets || is_json) {
        (true, false) => format!("{new}\n{line_before}"),
        (true, true) => format!("{new},\n{line_before}"),
        (false, true) => format!("{new}, "),
        (false, false) => return None,
    };
    let place = Place::new(&first.source, Span { start, len: 0 });
    Some((place, replacement))
}
