//! Checks that the data named by templates and expressions will exist, and records what they read.

use super::Compiler;
use super::scope::WrittenPhase;
use super::shape::Shape;
use crate::base::text;
use crate::language::plan::{PhaseRef, Uses};
use crate::language::workflow::phase::Phase;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::help::{Fix, Help};
use crate::loading::source::Place;
use crate::template::{Reference, Segment};

/// Why a path into the data leads nowhere.
pub struct PathError {
    code: Code,
    /// The segment that is wrong.
    segment: String,
    /// The position of that segment in the path.
    position: usize,
    message: String,
    help: Box<Help>,
    /// The valid names that start with the segment and a hyphen, which CEL reads as a minus sign.
    hyphenated_names: Vec<String>,
}

impl PathError {
    fn new(code: Code, segment: &str, position: usize, message: String, help: Help) -> Self {
        Self {
            code,
            segment: segment.to_owned(),
            position,
            message,
            help: Box::new(help),
            hyphenated_names: Vec::new(),
        }
    }

    /// Adds the names that would have been valid in place of the segment.
    fn with_valid_names<'a>(mut self, names: impl Iterator<Item = &'a str>) -> Self {
        let prefix = format!("{}-", self.segment);
        let hyphenated = names.filter(|name| name.starts_with(&prefix));
        self.hyphenated_names = hyphenated.map(str::to_owned).collect();
        self
    }

    pub fn report(self, place: Place, diagnostics: &mut Diagnostics) {
        diagnostics
            .error(self.code, place, self.message)
            .help(*self.help);
    }
}

impl Compiler<'_> {
    /// Reports the references that lead nowhere, and returns what the others read.
    pub(super) fn check_references(&mut self, references: &[Reference]) -> Uses {
        let mut uses = Uses::default();
        for reference in references {
            let mut errors = Vec::new();
            for path in &reference.possible_paths {
                match self.shape_at(path, &mut uses) {
                    Ok(shape) => {
                        self.offer_compared_words(reference, &shape);
                        self.check_comparison(reference, path, &shape);
                        uses.paths.push(path.clone());
                    }
                    Err(error) => errors.push(error),
                }
            }
            if errors.len() == reference.possible_paths.len() {
                // The last path reads the reference from the root of the data. If even its first
                // name is wrong there, the author meant a field of the current element.
                let is_from_root = errors.last().is_some_and(|error| error.position > 0);
                let likeliest = if is_from_root { errors.len() - 1 } else { 0 };
                self.report_reference(reference, errors.swap_remove(likeliest));
            }
        }
        uses
    }

    /// Reports a comparison with a word that the value can never be. Such an `if` would always skip
    /// its phase, and nobody would notice, because a skip counts as success.
    fn check_comparison(&mut self, reference: &Reference, path: &[Segment], shape: &Shape) {
        let Shape::OneOf(possible) = shape else {
            return;
        };
        let Some(word) = reference.compared_with.as_deref() else {
            return;
        };
        if possible.contains(&word) {
            return;
        }
        // A word such as `success` is too far from `succeeded` for the usual suggestion.
        let start = text::head(word, 4).to_lowercase();
        let similar = possible
            .iter()
            .find(|known| !start.is_empty() && known.starts_with(&start));
        let help = match similar {
            Some(similar) => Help::did_you_mean(word, similar),
            None => Help::for_name(word, possible.iter().copied()),
        };
        let message = format!("`{}` is never `{word}`", path_text(path));
        self.diagnostics
            .error(Code::Expression, reference.place_of(word), message)
            .help(help);
    }

    fn report_reference(&mut self, reference: &Reference, mut error: PathError) {
        if let Some(rest) = &reference.after_hyphen {
            let name = format!("{}-{rest}", error.segment);
            if error.hyphenated_names.contains(&name) {
                let owner = path_text(&reference.possible_paths[0][..error.position]);
                error.code = Code::Expression;
                error.message = format!("`{owner}.{name}` is read as a subtraction");
                *error.help = format!("write {owner}[\"{name}\"]").into();
            }
        }
        if reference.is_in_expression() && error.help.renames_to_hyphenated_name() {
            *error.help = error.help.text.as_str().into();
        }
        let place = reference.place_of_field(&error.segment, error.position);
        error.report(place, self.diagnostics);
    }

    /// The shape of the value at `path`. The phases that the path reads are added to `uses`.
    pub(super) fn shape_at(
        &mut self,
        path: &[Segment],
        uses: &mut Uses,
    ) -> Result<Shape, PathError> {
        use Segment::Field;
        self.offer_fields(path);
        let (shape, rest) = match path {
            [Field(root), Field(name), rest @ ..] if root == "inputs" => {
                (self.input_shape(name)?, rest)
            }
            [Field(root), Field(id), rest @ ..] if root == "phases" => {
                let shape = self.phase_shape(id, uses)?;
                if rest.last().is_some_and(|field| field.is_field("note")) {
                    self.mark_note_as_read(id, uses);
                }
                (shape, rest)
            }
            [Field(root), rest @ ..] if root != "phases" && root != "inputs" => {
                (self.variable_shape(root)?, rest)
            }
            // The path reads all of the data, of `inputs` or of `phases`, or has a computed key.
            _ => {
                if path.first().is_none_or(|root| root.is_field("phases")) {
                    uses.phases = self.scope.visible_phases();
                }
                return Ok(Shape::Any);
            }
        };
        shape.follow(rest).map_err(|missing| {
            let position = path.len() - rest.len() + missing.position;
            let name = path_text(&path[position..=position]);
            let message = format!("`{}` has no field `{name}`", path_text(&path[..position]));
            PathError::new(Code::UnknownField, &name, position, message, *missing.help)
                .with_valid_names(missing.valid_names.iter().map(String::as_str))
        })
    }

    fn mark_note_as_read(&mut self, id: &str, uses: &Uses) {
        if let Some((_, phase)) = uses.phases.iter().find(|(used, _)| used == id) {
            let frame = &mut self.scope.frames[phase.depth];
            frame.with_note_read.insert(phase.index);
        }
    }

    /// The shape of `inputs.<name>`.
    fn input_shape(&self, name: &str) -> Result<Shape, PathError> {
        let inputs = &self.workflow.value.inputs.0;
        let root = self.workflow.at();
        let at = root.key("inputs");
        if let Some(input) = inputs.get(name) {
            if !at.key(name).dropped().is_empty() {
                return Ok(Shape::Any);
            }
            return Ok(Shape::of_input(input.kind));
        }
        if at.lost(name) || root.lost("inputs") {
            return Ok(Shape::Any);
        }
        let names = inputs.keys().map(String::as_str);
        let help = if inputs.is_empty() {
            "declare it under `inputs`".into()
        } else {
            Help::for_name(name, names.clone())
        };
        let message = format!("unknown input `{name}`");
        Err(PathError::new(Code::UnknownInput, name, 1, message, help).with_valid_names(names))
    }

    /// The shape of a name at the root of the data, other than `inputs` and `phases`.
    fn variable_shape(&mut self, name: &str) -> Result<Shape, PathError> {
        self.scope.reads_queue |= name == "queue";
        if let Some(shape) = self.scope.variable(name) {
            return Ok(shape.clone());
        }
        if name == "run" {
            return Ok(Shape::of_run());
        }
        let is_standard =
            ["item", "index", "iteration", "previous", "task", "queue"].contains(&name);
        if self.scope.may_lack_any_name || (self.scope.may_lack_variables && is_standard) {
            return Ok(Shape::Any);
        }
        let message = format!("unknown name `{name}`");
        let help = self.help_for_unknown_variable(name);
        Err(PathError::new(Code::UnknownField, name, 0, message, help))
    }

    fn help_for_unknown_variable(&self, name: &str) -> Help {
        let is_under_for_each = self.scope.variable("index").is_some();
        let help = match name {
            "item" | "index" if !is_under_for_each => "it exists only under `for_each`",
            "iteration" | "previous" => "it exists only inside a pass of `repeat`",
            "task" => "it exists only for a swarm's workers, checks and reviews",
            "queue" => "it exists only for a swarm's planner, workers, checks and reviews",
            "env" => "the environment is not visible here; pass the value as an input",
            _ => return self.suggest_name(name),
        };
        help.into()
    }

    /// Suggests the input, the phase or the variable that an unknown name may have been meant as.
    fn suggest_name(&self, name: &str) -> Help {
        if self.workflow.value.inputs.0.contains_key(name) {
            return Help::did_you_mean(name, &format!("inputs.{name}"));
        }
        if !self.scope.phases_named(name).is_empty() {
            return Help::did_you_mean(name, &format!("phases.{name}"));
        }
        let variables = self.scope.variables.iter().map(|known| known.name.as_str());
        let names = ["inputs", "phases", "run"].into_iter().chain(variables);
        if let Some(nearest) = text::closest(name, names.clone()) {
            return Help::did_you_mean(name, nearest);
        }
        let choices = text::list_choices(&Vec::from_iter(names));
        format!("{choices}; text in an expression needs quotes of its own, as in \"'{name}'\"")
            .into()
    }

    /// The shape of `phases.<id>`. The phase is added to `uses`.
    fn phase_shape(&mut self, id: &str, uses: &mut Uses) -> Result<Shape, PathError> {
        let Some(found) = self.find_visible_phase(id)? else {
            return Ok(Shape::Any);
        };
        if !uses.phases.iter().any(|(used, _)| used == id) {
            uses.phases.push((id.to_owned(), found));
        }
        let frame = &self.scope.frames[found.depth];
        let WrittenPhase { phase, at, .. } = frame.written(found.index);
        let callee_outputs = frame.callee_outputs.get(&found.index);
        if self.scope.may_name_itself == Some(found) {
            Ok(Shape::of_pass(phase, at, callee_outputs))
        } else {
            Ok(Shape::of_phase(phase, at, callee_outputs))
        }
    }

    /// The innermost phase with this id that has a result at the current place. None if a mistake
    /// that was reported earlier hides the answer.
    pub(super) fn find_visible_phase(&mut self, id: &str) -> Result<Option<PhaseRef>, PathError> {
        self.offer_visible_phases(id);
        let candidates = self.scope.phases_named(id);
        for &phase in &candidates {
            if self.scope.is_visible(phase) {
                return Ok(Some(phase));
            }
        }
        if self.scope.frames.iter().any(|frame| frame.at.lost(id)) {
            return Ok(None);
        }
        let Some(&innermost) = candidates.first() else {
            return Err(self.unknown_phase_error(id));
        };
        match self.not_ancestor_error(id, innermost) {
            Some(error) => Err(error),
            None => Ok(None),
        }
    }

    fn unknown_phase_error(&mut self, id: &str) -> PathError {
        let graphs: Vec<_> = self.scope.frames.iter().map(|frame| frame.phases).collect();
        let mut phases = graphs.iter().flat_map(|graph| &graph.0);
        let ids = phases.clone().map(|(id, _)| id.as_str());
        let help = if graphs.is_empty() {
            "no phase has run when this is worked out".into()
        } else if let Some((group, _)) = phases.find(|(_, phase)| has_inner_phase(phase, id)) {
            format!("it is inside `{group}`: pass on what is needed through that group's `outputs`")
                .into()
        } else {
            self.scope.suggest_phase(id, ids.clone())
        };
        let message = format!("unknown phase `{id}`");
        PathError::new(Code::UnknownPhase, id, 1, message, help).with_valid_names(ids)
    }

    /// The error for naming a phase that has no result yet. None if a mistake in some `needs` may
    /// be the cause.
    fn not_ancestor_error(&mut self, id: &str, phase: PhaseRef) -> Option<PathError> {
        let frame = &mut self.scope.frames[phase.depth];
        let current = frame.current?;
        if current == phase.index {
            let message = format!("`{id}` has not ended at this point");
            let help = "under `repeat`, the last pass's result is `previous`".into();
            return Some(PathError::new(Code::NotAncestor, id, 1, message, help));
        }
        if frame.may_lack_ancestors(current) {
            return None;
        }
        let WrittenPhase { id: reader, at, .. } = frame.written(current);
        let message = format!("`{id}` is not an ancestor of `{reader}`");
        let help = if frame.has_path(current, phase.index) {
            format!("`{id}` runs after `{reader}`, so it has no result yet").into()
        } else {
            Help::from(format!("add `{id}` to the `needs` of `{reader}`"))
                .with_fix(Fix::add_to_list(at, "needs", id))
        };
        Some(PathError::new(Code::NotAncestor, id, 1, message, help))
    }
}

fn has_inner_phase(phase: &Phase, id: &str) -> bool {
    let inner = phase.phases.as_ref();
    inner.is_some_and(|phases| phases.0.contains_key(id))
}

/// The path as messages show it, such as `phases.test.items[…].status`.
fn path_text(path: &[Segment]) -> String {
    let parts = path.iter().map(|segment| match segment {
        Segment::Field(name) => format!(".{name}"),
        Segment::Element => "[…]".to_owned(),
    });
    parts.collect::<String>().trim_start_matches('.').to_owned()
}
