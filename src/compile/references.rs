//! Checks that what templates and expressions name will be there, and works out which phases they read.

use petgraph::graph::NodeIndex;

use super::Compiler;
use super::graph::Frame;
use super::plan::{PhaseRef, Uses};
use super::shape::Shape;
use crate::template::{Reference, Segment};
use crate::text;
use crate::workflow::diagnostic::Code;
use crate::workflow::phase::Phase;

pub const RESERVED_NAMES: [&str; 8] = [
    "inputs",
    "phases",
    "run",
    "index",
    "iteration",
    "previous",
    "task",
    "queue",
];

/// What can be named at the place that the compiler has reached.
#[derive(Default)]
pub struct Scope<'a> {
    pub frames: Vec<Frame<'a>>,
    /// `item`, `index`, `iteration` and the like, innermost last.
    pub variables: Vec<(String, Shape)>,
    /// Inside `until`: the repeated phase, which may name itself.
    pub repeated: Option<PhaseRef>,
    /// A phase around here lost a key, which may have been what defines a variable.
    pub is_incomplete: bool,
    pub suggestions: usize,
    /// Something in the swarm that is being compiled has named `queue`.
    pub reads_queue: bool,
}

pub struct Mistake {
    code: Code,
    /// The segment to point at, and its position in the path.
    word: String,
    position: usize,
    pub message: String,
    pub help: String,
    /// The names that would have been right.
    known: Vec<String>,
}

impl Mistake {
    fn new(code: Code, word: &str, position: usize, message: String, help: String) -> Self {
        Self {
            code,
            word: word.to_owned(),
            position,
            message,
            help,
            known: Vec::new(),
        }
    }

    fn among<'a>(self, known: impl Iterator<Item = &'a str>) -> Self {
        let prefix = format!("{}-", self.word);
        Self {
            known: known
                .filter(|name| name.starts_with(&prefix))
                .map(str::to_owned)
                .collect(),
            ..self
        }
    }
}

impl Compiler<'_> {
    pub(super) fn check_references(&mut self, references: &[Reference]) -> Uses {
        let mut uses = Uses::default();
        for reference in references {
            let mut mistakes = Vec::new();
            for path in &reference.readings {
                match self.follow(path, &mut uses) {
                    Ok(shape) => {
                        self.check_comparison(reference, path, &shape);
                        uses.paths.push(path.clone());
                    }
                    Err(mistake) => mistakes.push(mistake),
                }
            }
            if mistakes.len() == reference.readings.len() {
                // Read as a global, it went wrong at its first name: then a field of the element was surely meant.
                let meant_global = mistakes.last().is_some_and(|mistake| mistake.position > 0);
                let mistake =
                    mistakes.swap_remove(if meant_global { mistakes.len() - 1 } else { 0 });
                self.report(reference, mistake);
            }
        }
        uses
    }

    /// A test that can never hold would skip its phase, and a skip counts as success.
    fn check_comparison(&mut self, reference: &Reference, path: &[Segment], shape: &Shape) {
        let (Shape::Word(words), Some(word)) = (shape, &reference.compared_with) else {
            return;
        };
        if !words.contains(&&**word) {
            let start = text::head(word, 4).to_lowercase();
            let near = words
                .iter()
                .find(|known| !start.is_empty() && known.starts_with(&start));
            self.diagnostics
                .error(
                    Code::Expression,
                    reference.place_of(word),
                    format!("`{}` is never `{word}`", describe(path)),
                )
                .help(text::suggest(
                    near.unwrap_or(&&**word),
                    words.iter().copied(),
                ));
        }
    }

    fn report(&mut self, reference: &Reference, mut mistake: Mistake) {
        let whole_name = reference
            .minus
            .as_ref()
            .map(|rest| format!("{}-{rest}", mistake.word));
        if let Some(name) = whole_name.filter(|name| mistake.known.contains(name)) {
            let owner = describe(&reference.readings[0][..mistake.position]);
            mistake.code = Code::Expression;
            mistake.message = format!("`{owner}.{name}` is read as a subtraction");
            mistake.help = format!("write {owner}[\"{name}\"]");
        }
        self.diagnostics
            .error(
                mistake.code,
                reference.place_of(&mistake.word),
                mistake.message,
            )
            .help(mistake.help);
    }

    /// The shape of the value at `path`.
    pub(super) fn follow(&mut self, path: &[Segment], uses: &mut Uses) -> Result<Shape, Mistake> {
        use Segment::Field;
        let (shape, used) = match path {
            [Field(root), Field(name), ..] if root == "inputs" => (self.input_shape(name)?, 2),
            [Field(root), Field(id), ..] if root == "phases" => (self.phase_shape(id, uses)?, 2),
            [Field(root), ..] if root != "phases" && root != "inputs" => {
                (self.variable_shape(root)?, 1)
            }
            _ => {
                if path
                    .first()
                    .is_none_or(|root| *root == Field("phases".to_owned()))
                {
                    self.use_all_visible(uses);
                }
                return Ok(Shape::Any);
            }
        };
        shape.follow(&path[used..]).map_err(|miss| {
            let position = used + miss.position;
            let name = describe(&path[position..=position]);
            let message = format!("`{}` has no field `{name}`", describe(&path[..position]));
            Mistake::new(Code::UnknownField, &name, position, message, miss.help)
                .among(miss.known.iter().map(String::as_str))
        })
    }

    fn input_shape(&self, name: &str) -> Result<Shape, Mistake> {
        let (inputs, root) = (&self.workflow.value.inputs.0, self.workflow.at());
        let at = root.key("inputs");
        let known = || inputs.keys().map(String::as_str);
        match inputs.get(name) {
            Some(input) if at.key(name).dropped().is_empty() => Ok(Shape::of_input(input.kind)),
            None if !at.lost(name) && !root.lost("inputs") => {
                let help = if inputs.is_empty() {
                    "declare it under `inputs`".to_owned()
                } else {
                    text::suggest(name, known())
                };
                Err(Mistake::new(
                    Code::UnknownInput,
                    name,
                    1,
                    format!("unknown input `{name}`"),
                    help,
                )
                .among(known()))
            }
            _ => Ok(Shape::Any),
        }
    }

    fn variable_shape(&mut self, name: &str) -> Result<Shape, Mistake> {
        self.scope.reads_queue |= name == "queue";
        let variables = &self.scope.variables;
        if let Some((_, shape)) = variables.iter().rfind(|(variable, _)| variable == name) {
            return Ok(shape.clone());
        }
        let known = ["inputs", "phases", "run"]
            .into_iter()
            .chain(variables.iter().map(|(name, _)| &**name));
        let help = match name {
            "run" => return Ok(Shape::of_run()),
            _ if self.scope.is_incomplete => return Ok(Shape::Any),
            "item" | "index" if !known.clone().any(|name| name == "index") => {
                "it exists only under `for_each`".to_owned()
            }
            "iteration" | "previous" => "it exists only inside a pass of `repeat`".to_owned(),
            "task" => "it exists only for a swarm's workers, checks and reviews".to_owned(),
            "queue" => {
                "it exists only for a swarm's planner, workers, checks and reviews".to_owned()
            }
            "env" => "the environment is not visible here; pass the value as an input".to_owned(),
            _ if self.workflow.value.inputs.0.contains_key(name) => {
                format!("did you mean `inputs.{name}`?")
            }
            _ if self
                .scope
                .frames
                .iter()
                .any(|frame| frame.find(name).is_some()) =>
            {
                format!("did you mean `phases.{name}`?")
            }
            _ if text::closest(name, known.clone()).is_some() => text::suggest(name, known),
            _ => format!(
                "{}; text in an expression needs quotes of its own, as in \"'{name}'\"",
                text::suggest(name, known)
            ),
        };
        Err(Mistake::new(
            Code::UnknownField,
            name,
            0,
            format!("unknown name `{name}`"),
            help,
        ))
    }

    fn phase_shape(&mut self, id: &str, uses: &mut Uses) -> Result<Shape, Mistake> {
        let Some(found) = self.find_visible(id)? else {
            return Ok(Shape::Any);
        };
        if !uses.phases.iter().any(|(name, _)| name == id) {
            uses.phases.push((id.to_owned(), found));
        }
        let (_, phase, at) = self.scope.frames[found.depth].phase(found.index);
        let called = self.scope.frames[found.depth]
            .called_outputs
            .get(&found.index)
            .map(Vec::as_slice);
        Ok(if self.scope.repeated == Some(found) {
            Shape::of_pass(phase, at, called)
        } else {
            Shape::of_phase(phase, at, called)
        })
    }

    fn is_visible(&mut self, phase: PhaseRef) -> bool {
        self.scope.repeated == Some(phase) || self.scope.frames[phase.depth].sees(phase.index)
    }

    /// The innermost phase of that id that has ended by now. None where an earlier mistake hides the answer.
    pub(super) fn find_visible(&mut self, id: &str) -> Result<Option<PhaseRef>, Mistake> {
        let frames = self.scope.frames.iter().enumerate().rev();
        let named: Vec<_> = frames
            .filter_map(|(depth, frame)| {
                Some(PhaseRef {
                    depth,
                    index: frame.find(id)?,
                })
            })
            .collect();
        if let Some(&found) = named.iter().find(|&&phase| self.is_visible(phase)) {
            return Ok(Some(found));
        }
        if self.scope.frames.iter().any(|frame| frame.at.lost(id)) {
            return Ok(None);
        }
        let Some(hidden) = named.first() else {
            let all: Vec<_> = self.scope.frames.iter().map(|frame| frame.phases).collect();
            let known = || {
                all.iter()
                    .flat_map(|phases| phases.0.keys().map(String::as_str))
            };
            let holds_it = |(_, phase): &(_, &Phase)| {
                phase
                    .phases
                    .as_ref()
                    .is_some_and(|inner| inner.0.contains_key(id))
            };
            let help = match all.iter().flat_map(|phases| &phases.0).find(holds_it) {
                _ if all.is_empty() => "no phase has run when this is worked out".to_owned(),
                Some((group, _)) => {
                    format!(
                        "it is inside `{group}`: pass on what is needed through that group's `outputs`"
                    )
                }
                None => self.suggest_phase(id, known()),
            };
            return Err(Mistake::new(
                Code::UnknownPhase,
                id,
                1,
                format!("unknown phase `{id}`"),
                help,
            )
            .among(known()));
        };
        let frame = &mut self.scope.frames[hidden.depth];
        let Some(current) = frame.current else {
            return Ok(None);
        };
        let (asker, _, _) = frame.phase(current);
        let (message, help) = if current == hidden.index {
            (
                format!("`{id}` has not ended at this point"),
                "under `repeat`, the last pass's result is `previous`".to_owned(),
            )
        } else if frame.is_unsure() {
            return Ok(None);
        } else if frame.leads_to(current, hidden.index) {
            (
                format!("`{id}` is not an ancestor of `{asker}`"),
                format!("`{id}` runs after `{asker}`, so it has no result yet"),
            )
        } else {
            (
                format!("`{id}` is not an ancestor of `{asker}`"),
                format!("add `{id}` to the `needs` of `{asker}`"),
            )
        };
        Err(Mistake::new(Code::NotAncestor, id, 1, message, help))
    }

    pub(super) fn report_at(&mut self, place: crate::workflow::source::Place, mistake: Mistake) {
        self.diagnostics
            .error(mistake.code, place, mistake.message)
            .help(mistake.help);
    }

    /// For `phases` as a whole, or with a computed key. Inner phases come later, and so hide outer ones.
    fn use_all_visible(&mut self, uses: &mut Uses) {
        uses.phases.clear();
        for depth in 0..self.scope.frames.len() {
            let phases = self.scope.frames[depth].phases;
            for (index, id) in phases.0.keys().enumerate() {
                let phase = PhaseRef {
                    depth,
                    index: NodeIndex::new(index),
                };
                if self.is_visible(phase) {
                    uses.phases.push((id.clone(), phase));
                }
            }
        }
    }
}

fn describe(path: &[Segment]) -> String {
    let parts = path.iter().map(|segment| match segment {
        Segment::Field(name) => format!(".{name}"),
        Segment::Element => "[…]".to_owned(),
    });
    parts.collect::<String>().trim_start_matches('.').to_owned()
}
