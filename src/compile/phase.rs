//! Compiles one phase: its modifiers, then its action.

use std::rc::Rc;

use super::Compiler;
use super::plan::{
    Action, Agent, AgentAction, AnswerForm, Check, CommandAction, Continues, Each, Group, Items,
    Phase, PhaseRef, Question, Repeat, Timeouts, Uses,
};
use super::references::RESERVED_NAMES;
use super::shape::Shape;
use crate::digest::Digest;
use crate::template::{Segment, Template};
use crate::workflow::actions::{self, ActionKind};
use crate::workflow::agent::Access;
use crate::workflow::diagnostic::Code;
use crate::workflow::forms::CommandOr;
use crate::workflow::node::At;
use crate::workflow::phase::{self as written, ListOrExpression};

pub const MAX_ITEMS: usize = 10_000;

/// What a phase has unless it says otherwise.
#[derive(Clone)]
pub struct Inherited {
    pub agent: Agent,
    pub timeouts: Timeouts,
    pub retries: u32,
    pub max_rounds: u32,
    pub runs_on: Option<String>,
}

impl<'a> Compiler<'a> {
    pub(super) fn phase(
        &mut self,
        id: &str,
        phase: &'a written::Phase,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Phase {
        let kind = actions::check(id, at, self.diagnostics);
        let (variables, frames, was_incomplete) = (
            self.scope.variables.len(),
            self.scope.frames.len(),
            self.scope.is_incomplete,
        );
        self.scope.is_incomplete |= !at.dropped().is_empty();
        let myself = self.myself();
        self.files.take_recent();

        // The order follows what each key can see: items, then passes, then the action's own phases.
        let mut each = phase
            .for_each
            .as_ref()
            .map(|items| self.each(items, phase, at));
        let mut condition = phase
            .condition
            .as_ref()
            .map(|test| self.expression(&test.0, at.key("if")));
        if let Some(each) = &mut each {
            each.condition = condition
                .take_if(|test| test.uses.reads_root(&each.name) || test.uses.reads_root("index"));
        }
        let start_from = phase
            .start_from
            .as_ref()
            .map(|start| self.expression(start, at.key("start_from")));
        if phase.repeat.is_some() {
            self.scope
                .variables
                .push(("iteration".to_owned(), Shape::plain()));
            self.scope
                .variables
                .push(("previous".to_owned(), Shape::of_pass(phase, at, None)));
        }
        if kind == Some(ActionKind::Swarm) {
            self.enter_swarm();
        }
        let env = self.env(phase.env.as_ref(), at.key("env"));
        let message = self.optional_template(phase.message.as_deref(), at.key("message"));
        let timeouts = Timeouts {
            total: self
                .duration(phase.timeout.as_ref(), at.key("timeout"))
                .or(inherited.timeouts.total),
            idle: self
                .duration(phase.idle_timeout.as_ref(), at.key("idle_timeout"))
                .or(inherited.timeouts.idle),
            wait_for_reset: self
                .wait(phase.wait_for_reset.as_ref(), at.key("wait_for_reset"))
                .unwrap_or(inherited.timeouts.wait_for_reset),
        };
        let runs_on = self.runs_on(
            phase.runs_on.as_deref(),
            at.key("runs_on"),
            inherited.runs_on.clone(),
        );
        let is_sent = |key: &&str| {
            if matches!(kind, Some(ActionKind::Group)) {
                *key == "env"
            } else {
                runs_on.is_some()
            }
        };
        at.keys()
            .filter(is_sent)
            .for_each(|key| self.note_named_files(at.key(key)));
        let mut contents = self.files.take_recent();
        let action = self.action(
            kind,
            phase,
            at,
            &Inherited {
                timeouts,
                runs_on: runs_on.clone(),
                ..inherited.clone()
            },
        );
        contents.extend(self.files.take_recent());
        self.scope.repeated = Some(myself);
        let repeat = phase
            .repeat
            .as_ref()
            .map(|repeat| self.repeat(repeat, at.key("repeat")));
        self.scope.repeated = None;
        self.scope.variables.truncate(variables);
        self.scope.frames.truncate(frames);
        self.scope.is_incomplete = was_incomplete;

        // A group's phases and a swarm's tasks have their own tries, and a declined question is not a failure to try again.
        let takes_default_retries = !matches!(
            action,
            Action::Group(_) | Action::Swarm(_) | Action::Question(_)
        );
        Phase {
            id: id.to_owned(),
            description: phase.description.clone(),
            fingerprint: fingerprint(at, contents, &action),
            if_needs: phase.if_needs.unwrap_or_default(),
            condition,
            each,
            start_from,
            retries: phase.retries.unwrap_or(if takes_default_retries {
                inherited.retries
            } else {
                0
            }),
            repeat,
            allow_failure: phase.allow_failure.unwrap_or(false),
            propagate: phase.propagate.unwrap_or(true),
            env,
            message,
            timeouts,
            runs_on,
            is_continued: false,
            action,
        }
    }

    pub(super) fn myself(&self) -> PhaseRef {
        let depth = self.scope.frames.len() - 1;
        PhaseRef {
            depth,
            index: self.scope.frames[depth].current.unwrap_or_default(),
        }
    }

    fn each(&mut self, items: &ListOrExpression, phase: &written::Phase, at: At) -> Each {
        let mut shape = Shape::Any;
        let items = match items {
            ListOrExpression::List(items) => {
                if items.len() > MAX_ITEMS {
                    self.diagnostics.error(
                        Code::Limit,
                        at.key("for_each").place(),
                        "`for_each` is over the limit of 10,000 items",
                    );
                }
                Items::Listed(
                    (0..items.len())
                        .map(|index| self.listed_item(at.key("for_each").item(index)))
                        .collect(),
                )
            }
            ListOrExpression::Expression(text) => {
                let mut expression = self.expression(text, at.key("for_each"));
                expression.uses.is_list_of_items = expression.uses.paths.iter().any(|path| {
                    matches!(path.as_slice(), [Segment::Field(root), _, Segment::Field(field)] if root == "phases" && field == "items")
                });
                let is_one_path = text
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_.".contains(c));
                if let ([path], true) = (expression.uses.paths.as_slice(), is_one_path) {
                    shape = self.item_shape(path, at.key("for_each"));
                }
                Items::Computed(expression)
            }
        };
        let name = phase.item_name.clone().unwrap_or_else(|| "item".to_owned());
        if RESERVED_NAMES.contains(&&*name) {
            self.diagnostics
                .error(
                    Code::InvalidValue,
                    at.key("as").place(),
                    format!("`{name}` is one of flow's own names"),
                )
                .help("choose another");
        }
        let max_parallel = self.count(phase.max_parallel.as_ref(), at.key("max_parallel"));
        self.scope
            .variables
            .extend([(name.clone(), shape), ("index".to_owned(), Shape::plain())]);
        Each {
            items,
            name,
            condition: None,
            max_parallel,
            sequential: phase.sequential.unwrap_or(false),
        }
    }

    fn item_shape(&mut self, list: &[Segment], at: At) -> Shape {
        match self.follow(list, &mut Uses::default()) {
            Ok(Shape::List(item)) => return Shape::clone(&item),
            Ok(Shape::Plain(_) | Shape::Word(_) | Shape::Record(_)) => {
                self.diagnostics
                    .error(
                        Code::Expression,
                        at.place(),
                        format!("`for_each` needs a list, and `{}` is not one", at.spelling()),
                    )
                    .help("give it `type: array` where it is declared, or split text with .split('\\n')");
            }
            _ => {}
        }
        Shape::Any
    }

    fn repeat(&mut self, repeat: &written::Repeat, at: At) -> Repeat {
        let until = self.expression(&repeat.until.0, at.key("until"));
        let own_or_inner = |phase: &PhaseRef| {
            self.scope
                .repeated
                .is_some_and(|repeated| *phase == repeated || phase.depth > repeated.depth)
        };
        let asks_how_it_ended = |id: &str| {
            let field = |path: &Vec<Segment>, position: usize, names: &[&str]| matches!(path.get(position), Some(Segment::Field(name)) if names.contains(&&**name));
            until.uses.paths.iter().any(|path| {
                field(path, 1, &[id]) && field(path, 2, &["status", "exit_code", "review"])
            })
        };
        let judges_failure = until
            .uses
            .phases
            .iter()
            .any(|(id, phase)| own_or_inner(phase) && asks_how_it_ended(id));
        Repeat {
            until,
            max: repeat.max,
            judges_failure,
        }
    }

    fn action(
        &mut self,
        kind: Option<ActionKind>,
        phase: &'a written::Phase,
        at: At<'a>,
        inherited: &Inherited,
    ) -> Action {
        let output_schema =
            self.output_schema(phase.output_schema.as_ref(), at.key("output_schema"));
        match (kind, phase) {
            (Some(ActionKind::Agent), _) => Action::Agent(Box::new(AgentAction {
                output_schema,
                ..self.agent_action(phase, at, inherited)
            })),
            (Some(ActionKind::Command), written::Phase { run: Some(run), .. }) => {
                Action::Command(Box::new(CommandAction {
                    run: self.command(run, at.key("run")),
                    stdin: phase
                        .stdin
                        .is_some()
                        .then(|| self.template(at.key("stdin"))),
                    output_schema,
                }))
            }
            (
                Some(ActionKind::Review),
                written::Phase {
                    review: Some(review),
                    ..
                },
            ) => Action::Review(Box::new(self.review(review, at.key("review")))),
            (Some(ActionKind::Question), written::Phase { ask: Some(_), .. }) => {
                let form = match &phase.options {
                    Some(options) => AnswerForm::Options(
                        (0..options.0.len())
                            .map(|index| at.key("options").item(index).spelling())
                            .collect(),
                    ),
                    None if phase.free_text == Some(true) => AnswerForm::FreeText,
                    None => AnswerForm::YesOrNo,
                };
                Action::Question(Box::new(Question {
                    text: self.template(at.key("ask")),
                    form,
                }))
            }
            (Some(ActionKind::Swarm), _) => {
                Action::Swarm(Box::new(self.swarm(phase, at, inherited)))
            }
            (
                Some(ActionKind::Group),
                written::Phase {
                    phases: Some(phases),
                    ..
                },
            ) => {
                let graph = self.enter_graph(phases, at.key("phases"), inherited);
                let outputs = phase
                    .outputs
                    .as_ref()
                    .map(|outputs| self.outputs(outputs, at.key("outputs")));
                Action::Group(Box::new(Group {
                    graph,
                    outputs: outputs.unwrap_or_default(),
                    callee: None,
                }))
            }
            (
                Some(ActionKind::Call),
                written::Phase {
                    uses: Some(uses), ..
                },
            ) => Action::Group(Box::new(
                self.call(phase, uses, at, inherited.runs_on.clone())
                    .unwrap_or_default(),
            )),
            // The mistake has been reported, so this plan will never run.
            _ => {
                self.scope.is_incomplete = true;
                Action::Group(Box::default())
            }
        }
    }

    fn agent_action(
        &mut self,
        phase: &written::Phase,
        at: At,
        inherited: &Inherited,
    ) -> AgentAction {
        let prompt = self.prompt(phase.prompt_file.as_ref(), phase.prompt.as_deref(), at);
        if !prompt.is_empty()
            && prompt
                .iter()
                .all(|part| matches!(&part.code, Template::Plain(text) if text.trim().is_empty()))
        {
            let place = at.get("prompt").unwrap_or(at.key("prompt_file")).place();
            self.diagnostics
                .error(Code::InvalidValue, place, "the prompt is empty")
                .help("say what the agent should do");
        }
        let continues = phase
            .continues
            .as_ref()
            .and_then(|id| self.continues(id, at.key("continue")));
        let agent = match (&phase.agent, continues) {
            (Some(agent), _) => self.agent(Some((agent, at.key("agent"))), Access::Write),
            (None, Some(Continues::Ancestor(other))) => self.scope.frames[other.depth]
                .agents
                .get(&other.index)
                .unwrap_or(&inherited.agent)
                .clone(),
            (None, _) => inherited.agent.clone(),
        };
        let myself = self.myself();
        self.scope.frames[myself.depth]
            .agents
            .insert(myself.index, agent.clone());
        AgentAction {
            agent,
            prompt,
            continues,
            ..self.gates(phase, at, inherited)
        }
    }

    /// What an agent's or a swarm's work is held to.
    pub(super) fn gates(
        &mut self,
        phase: &written::Phase,
        at: At,
        inherited: &Inherited,
    ) -> AgentAction {
        let has_review = phase.review.is_some()
            || phase
                .workers
                .iter()
                .flatten()
                .any(|worker| worker.review.is_some());
        if let Some(at) = at
            .get("on_exhausted")
            .filter(|_| at.dropped().is_empty() && !has_review)
        {
            self.diagnostics
                .error(
                    Code::MisplacedKey,
                    at.key_place(),
                    "`on_exhausted` does nothing without `review`",
                )
                .help("it can waive a review, but never a failed check")
                .as_warning();
        }
        let max_rounds = self
            .count(phase.max_rounds.as_ref(), at.key("max_rounds"))
            .unwrap_or(inherited.max_rounds);
        AgentAction {
            gates: Digest::of(
                &["output_schema", "check", "review"]
                    .map(|key| at.get(key).map(|at| at.node.to_json())),
            ),
            check: phase
                .check
                .as_ref()
                .map(|check| Rc::new(self.check(check, at.key("check")))),
            review: phase
                .review
                .as_ref()
                .map(|review| Rc::new(self.review(review, at.key("review")))),
            on_exhausted: phase.on_exhausted.unwrap_or_default(),
            ..AgentAction::ungated(inherited.agent.clone(), max_rounds)
        }
    }

    pub(super) fn check(&mut self, check: &CommandOr<written::Check>, at: At) -> Check {
        match check {
            CommandOr::Command(run) => Check {
                run: self.command(run, at),
                env: Vec::new(),
                timeout: None,
            },
            CommandOr::Map(check) => Check {
                run: self.command(&check.run, at.key("run")),
                env: self.env(check.env.as_ref(), at.key("env")),
                timeout: self.duration(check.timeout.as_ref(), at.key("timeout")),
            },
        }
    }

    fn continues(&mut self, id: &str, at: At) -> Option<Continues> {
        let myself = self.myself();
        if self.scope.frames[myself.depth].find(id) == Some(myself.index) {
            if !self.scope.is_incomplete
                && !self
                    .scope
                    .variables
                    .iter()
                    .any(|(name, _)| name == "iteration")
            {
                self.diagnostics
                    .error(
                        Code::NotAncestor,
                        at.place(),
                        "a phase can continue itself only under `repeat`",
                    )
                    .help("name an ancestor, or add `repeat`");
            }
            self.scope.frames[myself.depth]
                .continued
                .insert(myself.index);
            return Some(Continues::Itself);
        }
        let other = self
            .find_visible(id)
            .map_err(|mistake| self.report_at(at.place(), mistake))
            .ok()??;
        let frame = &mut self.scope.frames[other.depth];
        frame.continued.insert(other.index);
        let (_, phase, other_at) = frame.phase(other.index);
        let problem = match phase {
            written::Phase {
                for_each: Some(_), ..
            } => "has one conversation for each item",
            written::Phase {
                prompt: None,
                prompt_file: None,
                ..
            } if other_at.dropped().is_empty() => "has no conversation",
            _ => return Some(Continues::Ancestor(other)),
        };
        self.diagnostics
            .error(Code::InvalidValue, at.place(), format!("`{id}` {problem}, so it cannot be continued"))
            .help("name an agent phase; to continue per item, put both phases in one group with `for_each`");
        None
    }
}

fn fingerprint(at: At, mut contents: Vec<Digest>, action: &Action) -> Digest {
    let changes_nothing = [
        "description",
        "timeout",
        "idle_timeout",
        "wait_for_reset",
        "max_parallel",
        "runs_on",
        "phases",
    ];
    let mut keys: Vec<&str> = at
        .keys()
        .filter(|key| !changes_nothing.contains(key))
        .collect();
    keys.sort_unstable();
    let definition: Vec<_> = keys
        .into_iter()
        .map(|key| (key, at.key(key).node.to_json()))
        .collect();
    if let Action::Agent(action) = action {
        contents.push(Digest::of(&action.agent.identity()));
    }
    if let Action::Group(group) = action {
        contents.extend(group.callee.as_ref().map(|callee| callee.text.clone()));
        contents.extend(
            group
                .graph
                .dag
                .node_weights()
                .map(|inner| Digest::of(&(&inner.id, &inner.fingerprint))),
        );
    }
    Digest::of(&(definition, contents))
}
