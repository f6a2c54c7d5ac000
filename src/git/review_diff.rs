//! The diff that reviewers read.
//!
//! git hides the changes to a file that has one NUL byte, or the attribute `-diff`. This diff shows
//! them, so that a change cannot be hidden from its review.

use super::Repo;
use crate::base::error::Result;
use crate::model::{Range, Treeish};

/// How much of a file is looked at to tell text from a true binary.
const SAMPLE_BYTES: usize = 8000;
const CUT_NOTE: &str =
    "\n[The diff is cut here, since it is too long. Do not approve what you cannot examine.]\n";

/// The ids of a file's contents before and after a change. An id of zeroes stands for no file.
#[derive(Clone, Copy)]
struct BlobPair<'a> {
    old: &'a str,
    new: &'a str,
}

impl<'a> BlobPair<'a> {
    /// Reads what follows `index ` in the header of a file's diff: `<old>..<new>`, and then a mode.
    fn parse(header: &'a str) -> Option<Self> {
        let (old, new) = header.split_whitespace().next()?.split_once("..")?;
        Some(Self { old, new })
    }
}

impl Repo {
    /// The diff of `range`, cut at about `limit` bytes with a note that says so.
    pub async fn diff_for_review(
        &self,
        range: &Range<impl Treeish>,
        limit: usize,
    ) -> Result<String> {
        let diff = self.diff(range, limit).await?;
        let mut shown = String::with_capacity(diff.text.len());
        let mut blobs = None;
        // Each line of a file has a mark before it, so only git's own headers start with these
        // words.
        for line in diff.text.split_inclusive('\n') {
            if let Some(header) = line.strip_prefix("index ") {
                blobs = BlobPair::parse(header);
            }
            match blobs {
                Some(blobs) if line.starts_with("Binary files ") && shown.len() < limit => {
                    shown += &self.show_hidden_file(line.trim_end(), blobs, limit).await?;
                }
                _ => shown += line,
            }
        }
        if !diff.is_whole || shown.len() >= limit {
            shown += CUT_NOTE;
        }
        // A program's arguments cannot hold a NUL, and a model would not see one.
        Ok(shown.replace('\0', "␀"))
    }

    /// What to show in place of `notice`, git's line about a binary file: the file's changes if it
    /// is text after all, and otherwise that line with the file's sizes.
    async fn show_hidden_file(
        &self,
        notice: &str,
        blobs: BlobPair<'_>,
        limit: usize,
    ) -> Result<String> {
        let empty = self.write_blob(Vec::new()).await?;
        let is_absent = |id: &str| id.bytes().all(|digit| digit == b'0');
        let or_empty = |id| if is_absent(id) { empty.as_str() } else { id };
        let old = or_empty(blobs.old);
        let new = or_empty(blobs.new);

        let sampled = if is_absent(blobs.new) {
            blobs.old
        } else {
            blobs.new
        };
        let read_sample = self.git().args(["cat-file", "blob", sampled]);
        let sample = read_sample.limit(SAMPLE_BYTES).run().await?.stdout;
        if !is_text(&sample) {
            let size_of = |id| self.git().args(["cat-file", "-s", id]).text();
            let before = size_of(old).await?;
            let after = size_of(new).await?;
            return Ok(format!(
                "{notice} ({before} bytes before, {after} bytes after)\n"
            ));
        }
        let diff = self
            .git()
            .args(["diff", "--text", "--no-color", "--no-ext-diff"])
            .args(["--no-textconv", old, new])
            .limit(limit)
            .text()
            .await?;
        Ok(match diff.find("\n@@") {
            Some(header_end) => format!("{}\n", &diff[header_end + 1..]),
            None => String::new(),
        })
    }
}

/// Whether a file that starts with `sample` is text. A script is, whatever follows its first line.
/// Any other file is if, apart from its NULs, more than four fifths of it can be read.
fn is_text(sample: &[u8]) -> bool {
    let text = String::from_utf8_lossy(sample).replace('\0', "");
    let is_unreadable = |character: &char| {
        *character == char::REPLACEMENT_CHARACTER
            || (character.is_control() && !character.is_whitespace())
    };
    let unreadable = text.chars().filter(is_unreadable).count();
    text.starts_with("#!") || unreadable * 5 < text.chars().count()
}
