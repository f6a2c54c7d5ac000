//! Compiles an `ask` phase: its answers, `revise`, and `wait` with `default`.

use petgraph::graph::NodeIndex;

use super::Compiler;
use crate::language::plan::{Question, Revised, TimedAnswer};
use crate::language::workflow::phase::Phase;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;
use crate::model::AnswerForm;

/// Why `revise` cannot work, and the fix.
struct Refusal {
    message: String,
    help: String,
}

impl Compiler<'_> {
    /// None if the phase has no `ask`.
    pub(super) fn question(&mut self, phase: &Phase, at: At) -> Option<Question> {
        let text = phase.ask.as_ref().map(|_| self.template(at.key("ask")))?;
        let form = match &phase.options {
            Some(options) => {
                let spelling = |index| at.key("options").item(index).spelling();
                AnswerForm::Options((0..options.0.len()).map(spelling).collect())
            }
            None if phase.free_text == Some(true) => AnswerForm::FreeText,
            None => AnswerForm::YesOrNo,
        };
        Some(Question {
            text,
            revises: self.revised_phase(phase, &form, at.key("revise")),
            timed: self.timed_answer(phase, &form, at),
            form,
            // `enter_graph` sets this once it has compiled the phases that could read the note.
            is_note_read: false,
        })
    }

    fn timed_answer(&mut self, phase: &Phase, form: &AnswerForm, at: At) -> Option<TimedAnswer> {
        let wait = self.wait(phase.wait.as_ref(), at.key("wait"));
        let default = at.get("default")?;
        match form.parse(&default.spelling()) {
            Ok(answer) => Some(TimedAnswer {
                wait: wait?,
                answer,
            }),
            Err(hint) => {
                let message = "this `default` does not answer the question";
                self.diagnostics
                    .error(Code::InvalidValue, default.place(), message)
                    .help(hint);
                None
            }
        }
    }

    fn revised_phase(&mut self, phase: &Phase, form: &AnswerForm, at: At) -> Option<Revised> {
        let id = phase.revise.as_ref()?;
        let revised = match self.find_visible_phase(id) {
            Ok(found) => found?,
            Err(error) => {
                error.report(at.place(), self.diagnostics);
                return None;
            }
        };
        let refusal = if revised.depth == self.scope.current_phase().depth {
            why_not_asked_again(phase, form).or_else(|| self.why_not_revisable(id, revised.index))
        } else {
            Some(Refusal {
                message: format!("`{id}` is outside this group, so it cannot be revised from here"),
                help: "put the question beside it".to_owned(),
            })
        };
        if let Some(Refusal { message, help }) = refusal {
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help(help);
            return None;
        }
        let frame = &mut self.scope.frames[revised.depth];
        frame.continued.insert(revised.index);
        Some(Revised {
            phase: revised,
            id: id.clone(),
        })
    }

    fn why_not_revisable(&mut self, id: &str, revised: NodeIndex) -> Option<Refusal> {
        let question = self.scope.current_phase();
        let frame = &mut self.scope.frames[question.depth];
        let written = frame.written(revised);
        let has_prompt = written.phase.prompt.is_some() || written.phase.prompt_file.is_some();
        let has_one_conversation = has_prompt && written.phase.for_each.is_none();
        if !has_one_conversation && written.at.dropped().is_empty() {
            return Some(Refusal {
                message: format!("`{id}` is not one agent's conversation, so it cannot be revised"),
                help: "name an agent phase; to revise each item, put it and the question in one \
                       group with `for_each`"
                    .to_owned(),
            });
        }

        let mut dependants: Vec<_> = frame.needs.neighbors(revised).collect();
        dependants.sort();
        let early = dependants
            .into_iter()
            .find(|&dependant| !frame.has_path(question.index, dependant))?;
        let asker = frame.written(question.index).id;
        let other = frame.written(early).id;
        let help = if frame.has_path(early, question.index) {
            format!("ask right after `{id}`, and have `{other}` need `{asker}`")
        } else {
            format!("add `{asker}` to the `needs` of `{other}`")
        };
        Some(Refusal {
            message: format!(
                "`{other}` needs `{id}` and does not wait for this question, \
                 so it would build on work that is then revised"
            ),
            help,
        })
    }
}

fn why_not_asked_again(phase: &Phase, form: &AnswerForm) -> Option<Refusal> {
    let is_repeated = phase.for_each.is_some() || phase.repeat.is_some();
    (*form != AnswerForm::YesOrNo || is_repeated).then(|| Refusal {
        message: "`revise` is for one question that is answered yes or no".to_owned(),
        help: "remove `options`, `free_text`, `for_each` and `repeat`".to_owned(),
    })
}
