//! The tool that gives a run's changes, a part at a time.

use serde::Serialize;

use super::arguments::GetDiff;
use super::next_step;
use super::reply::{Refusal, Reply};
use super::runs::OwnRun;
use crate::base::error::Error;
use crate::base::text;
use crate::model::RunStatus;
use crate::service::Service;
use crate::service::diff::{Changes, DiffRequest};
use crate::view::brief::RunBrief;

/// A part and the list of files together stay below the size at which a reply is shortened.
const PART_BYTES: usize = 20_000;
const MAX_FILE_LIST_BYTES: usize = 15_000;
const MAX_DIFF_BYTES: usize = 16 << 20;

#[derive(Serialize)]
struct DiffPart<'a> {
    run: &'a str,
    status: RunStatus,
    changed_files: usize,
    /// As many as fit. Only the first part has them.
    files: Vec<&'a String>,
    /// The files of work that conflicts with the rest, and that the diff leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out_conflicts: Option<String>,
    diff: &'a str,
    /// None for the last part.
    next_offset: Option<usize>,
}

pub async fn get(service: &Service, arguments: GetDiff) -> Result<Reply, Refusal> {
    let run = OwnRun::load(service, &arguments.run)?;
    let request = DiffRequest {
        run: Some(run.state.id.clone()),
        phase: arguments.phase.clone(),
    };
    let changes = service.changes(&request).await?;
    let files = changes.repo.changed(&changes.range).await?;
    let whole = patch(&changes, &files, arguments.file).await?;
    let is_cut = whole.len() >= MAX_DIFF_BYTES;
    // Unlike `flow diff`, this goes to a model's provider.
    let masker = service
        .masker_of(&run.state.id)
        .await
        .map_err(Error::from)?;
    let whole = masker.mask(&whole);
    let whole = text::printable(&whole);
    let start = whole.floor_char_boundary(arguments.offset);
    let part = whole_lines(&whole[start..]);
    let end = start + part.len();
    let next = if end < whole.len() {
        format!("The diff goes on. Call get_diff again with `offset` {end}, or ask for one `file`.")
    } else if is_cut {
        "The diff is longer than flow gives. Ask for one `file` at a time.".to_owned()
    } else {
        at_the_end(&run.brief(), files.is_empty(), arguments.phase.is_some())
    };
    let mut list_bytes = 0;
    let fits = |file: &&String| {
        list_bytes += serde_json::Value::from(file.as_str()).to_string().len() + 1;
        start == 0 && list_bytes <= MAX_FILE_LIST_BYTES
    };
    let part = DiffPart {
        run: &run.state.id,
        status: run.status,
        changed_files: files.len(),
        files: files.iter().take_while(fits).collect(),
        left_out_conflicts: changes
            .left_out_conflicts
            .map(|files| text::list(files, 10)),
        diff: part,
        next_offset: (end < whole.len()).then_some(end),
    };
    Ok(Reply::new(part, next))
}

fn at_the_end(brief: &RunBrief, is_empty: bool, is_of_one_phase: bool) -> String {
    let mut sentences = vec![match is_empty {
        true => "This diff is empty.".to_owned(),
        false => "That is the end of the diff.".to_owned(),
    }];
    if brief.status == RunStatus::Succeeded {
        sentences.push("Tell the user what changed, and any caveats of the run.".to_owned());
    } else {
        sentences.extend(next_step::for_unfinished_work(brief).filter(|_| !is_of_one_phase));
        sentences.push("The run has not succeeded. get_run says what to do next.".to_owned());
    }
    sentences.join(" ")
}

async fn patch(changes: &Changes, files: &[String], file: Option<String>) -> Result<String, Error> {
    let Changes { repo, range, .. } = changes;
    match file {
        None => Ok(repo.diff(range, MAX_DIFF_BYTES).await?.text),
        Some(file) if files.contains(&file) => {
            repo.diff_of_files(range, &[file], MAX_DIFF_BYTES).await
        }
        Some(file) => {
            let help = text::suggest(&file, files.iter().map(String::as_str));
            Err(Error::usage(format!("`{file}` is not among the changed files")).help(help))
        }
    }
}

/// The start of a text that fits in one part. It ends with a line, unless one line is too long.
fn whole_lines(rest: &str) -> &str {
    let part = text::head(rest, PART_BYTES);
    match part.rfind('\n') {
        Some(newline) if part.len() < rest.len() => &part[..=newline],
        _ => part,
    }
}
