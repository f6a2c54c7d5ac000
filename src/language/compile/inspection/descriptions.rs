//! What an editor says of the names that flow itself defines.

use super::{Name, NameKind};
use crate::base::text;
use crate::language::compile::shape::{Field, Shape};

pub const AUTO: &str = "The first agent CLI that is installed.";
pub const HARNESS: &str = "A harness. Choose its model with `harness:model:effort`.";

const MAX_FIELDS_LISTED: usize = 20;

/// A name at the root of the data of templates and expressions.
pub fn root_name(name: &str) -> Name {
    let description = match name {
        "inputs" => "The workflow's inputs.",
        "phases" => "The results of this phase's ancestors, by id.",
        "run" => "The run's `id`, its `base` commit, and the `branch` that it will make.",
        "index" => "The position of the item in `for_each`, from 0.",
        "iteration" => "The number of this pass of `repeat`.",
        "previous" => "The result of the last pass of `repeat`. It is null in the first.",
        "task" => "The task that this worker of the swarm has taken.",
        "queue" => "The swarm's tasks, by their status.",
        "moved" => "Whether the target branch has commits that the run did not start from.",
        "old_tests" => "Whether the check is running the old tests on the new code.",
        // `as` may give the item any name.
        _ => "The current item of `for_each`.",
    };
    Name::new(name, NameKind::Field).described(description)
}

pub fn fields_of(shape: &Shape) -> Vec<Name> {
    let Shape::Record(fields) = shape else {
        return Vec::new();
    };
    let is_result = |it: &Field| it.declared.is_none() && it.name == "exit_code";
    let is_result = fields.iter().any(is_result);
    let name_of = |field: &Field| {
        let meaning = result_field(&field.name).filter(|_| is_result);
        let sentences = [meaning.map(str::to_owned), describe_type(&field.shape)];
        let sentences: Vec<_> = sentences.into_iter().flatten().collect();
        Name {
            description: (!sentences.is_empty()).then(|| sentences.join(" ")),
            declared: field.declared.clone(),
            ..Name::new(&field.name, NameKind::Field)
        }
    };
    fields.iter().map(name_of).collect()
}

/// None for a value whose declaration says all that is known.
fn describe_type(shape: &Shape) -> Option<String> {
    let quoted = |word: &str| format!("`{}`", word.replace('`', "'"));
    match shape {
        Shape::Any | Shape::Scalar { .. } => None,
        Shape::List(_) => Some("It is a list.".to_owned()),
        Shape::OneOf(words) => {
            let words = text::list(words.iter().map(|word| quoted(word)), words.len());
            Some(format!("It is one of {words}."))
        }
        Shape::Record(fields) => {
            let names = fields.iter().map(|field| quoted(&field.name));
            let names = text::list(names, MAX_FIELDS_LISTED);
            (!fields.is_empty()).then(|| format!("It has the fields {names}."))
        }
    }
}

fn result_field(name: &str) -> Option<&'static str> {
    Some(match name {
        "status" => "How the phase ended.",
        "output" => "What the phase gave: its reply, standard output, answer or outputs.",
        "error" => "Why the phase failed.",
        "exit_code" => "The command's exit code.",
        "stderr" => "The last 8 KiB of the command's standard error.",
        "commit" => "The commit that the phase ended on.",
        "diff" => "The phase's changes, as a diff.",
        "changed" => "The paths of the files that the phase changed.",
        "added" => "The paths of the files that the phase added.",
        "changed_tests" => "The changed files that match `guard.tests`.",
        "rounds" => "How many rounds of work, check and review the phase took.",
        "review" => "The last verdict of the phase's reviewers.",
        "caveats" => "What is less certain about the phase's work than its status says.",
        "cost_usd" => "What the phase cost, as far as that is known.",
        "items" => "The result of each item of `for_each`.",
        "item" => "The item that this result is for.",
        "note" => "The note that came with the answer.",
        "started_at" => "When the phase started.",
        "ended_at" => "When the phase ended.",
        _ => return None,
    })
}
