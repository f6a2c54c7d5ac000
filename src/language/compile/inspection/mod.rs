//! Tells an editor which names may stand at its cursor.
//!
//! The editor's text is compiled with [`CURSOR_WORD`] in place of the word at the cursor. Wherever
//! the compiler looks that word up, it notes the names that it would have accepted. So completion
//! offers just what `flow validate` allows.

mod descriptions;

use std::borrow::Cow;

use super::Compiler;
use super::scope::Frame;
use super::shape::Shape;
use crate::language::plan::Uses;
use crate::language::workflow::root::Workflow;
use crate::loading::document::Document;
use crate::loading::node::At;
use crate::loading::source::Place;
use crate::model::AUTO;
use crate::prompts::Persona;
use crate::template::{Reference, Segment, half_typed};

/// A word that is valid as any kind of name, and that no workflow is expected to use.
pub const CURSOR_WORD: &str = "flow_cursor_word";

/// A name that may be written at some place.
#[derive(Clone, Debug)]
pub struct Name {
    pub label: String,
    pub kind: NameKind,
    /// flow's own words about it, in Markdown.
    pub description: Option<String>,
    /// The key that declares it, if a file does.
    pub declared: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    /// A key of a map in the file.
    Key,
    /// One of a fixed set of words.
    Value,
    Phase,
    Agent,
    /// A name in the data of templates and expressions.
    Field,
    File,
}

impl Name {
    pub fn new(label: &str, kind: NameKind) -> Self {
        Self {
            label: label.to_owned(),
            kind,
            description: None,
            declared: None,
        }
    }

    /// The name that is the key `label` of the map at `at`.
    fn declared_in(at: At, label: &str, kind: NameKind) -> Self {
        Self {
            declared: at.get(label).map(At::key_place),
            ..Self::new(label, kind)
        }
    }

    pub fn described(self, description: impl Into<String>) -> Self {
        Self {
            description: Some(description.into()),
            ..self
        }
    }
}

/// What the compiler has noted for an editor.
#[derive(Default)]
pub struct Inspection {
    /// The names that may stand at the cursor.
    pub names: Vec<Name>,
    /// Whether the cursor is in a CEL expression.
    pub is_in_expression: bool,
    /// The inputs of the outermost workflow.
    pub inputs: Vec<Name>,
    /// Every phase, those of called workflows too. Each comes with the ids of the phases around it.
    pub phases: Vec<(Vec<String>, Name)>,
    /// The ids of the phases around the one that is being compiled.
    enclosing_ids: Vec<String>,
}

impl Compiler<'_> {
    /// Does nothing unless an editor has asked.
    fn inspect(&self, note: impl FnOnce(&mut Inspection)) {
        if let Some(inspection) = self.bindings.inspection {
            note(&mut inspection.borrow_mut());
        }
    }

    fn is_cursor(&self, word: &str) -> bool {
        self.bindings.inspection.is_some() && word == CURSOR_WORD
    }

    /// The offset just after the cursor's word, if the text has it.
    fn end_of_cursor_in(&self, text: &str) -> Option<usize> {
        self.bindings.inspection?;
        Some(text.find(CURSOR_WORD)? + CURSOR_WORD.len())
    }

    fn offer(&self, names: impl IntoIterator<Item = Name>) {
        self.inspect(|inspection| inspection.names.extend(names));
    }

    pub(super) fn note_inputs(&self) {
        self.inspect(|inspection| inspection.inputs = inputs_of(self.workflow, NameKind::Key));
    }

    pub(super) fn note_start_of_phase(&self, id: &str, at: At) {
        self.inspect(|inspection| {
            let mut name = Name::new(id, NameKind::Phase);
            name.declared = Some(at.key_place());
            let enclosing_ids = inspection.enclosing_ids.clone();
            inspection.phases.push((enclosing_ids, name));
            inspection.enclosing_ids.push(id.to_owned());
        });
    }

    pub(super) fn note_end_of_phase(&self) {
        self.inspect(|inspection| _ = inspection.enclosing_ids.pop());
    }

    /// A template that has the cursor may be half typed, so it is cut there and finished.
    pub(super) fn finished_template<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let end = self.end_of_cursor_in(text);
        let finished = end.and_then(|end| half_typed::finish_template(&text[..end]));
        finished.map_or(Cow::Borrowed(text), Cow::Owned)
    }

    /// As [`finished_template`](Self::finished_template), for an expression.
    pub(super) fn finished_expression<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Some(end) = self.end_of_cursor_in(text) else {
            return Cow::Borrowed(text);
        };
        self.inspect(|inspection| inspection.is_in_expression = true);
        Cow::Owned(half_typed::finish_expression(text, end))
    }

    /// If a path into the data has the cursor, this offers the fields that exist there.
    pub(super) fn offer_fields(&mut self, path: &[Segment]) {
        let is_cursor = |it: &Segment| matches!(it, Segment::Field(name) if self.is_cursor(name));
        let Some(position) = path.iter().position(is_cursor) else {
            return;
        };
        match &path[..position] {
            [] => self.offer(self.root_names()),
            [root] if root.is_field("inputs") => {
                self.offer(inputs_of(self.workflow, NameKind::Field));
            }
            // `find_visible_phase` offers the phases.
            [root] if root.is_field("phases") => {}
            owner => {
                if let Ok(shape) = self.shape_at(owner, &mut Uses::default()) {
                    self.offer(descriptions::fields_of(&shape));
                }
            }
        }
    }

    fn root_names(&self) -> Vec<Name> {
        let variables = self.scope.variables.iter().rev().map(|it| it.name.as_str());
        let names = variables.chain(["inputs", "phases", "run"]);
        names.map(descriptions::root_name).collect()
    }

    /// If a value is compared with the cursor's word, this offers the words that it can be.
    pub(super) fn offer_compared_words(&self, reference: &Reference, shape: &Shape) {
        if let (Shape::OneOf(words), Some(word)) = (shape, &reference.compared_with)
            && self.is_cursor(word)
        {
            self.offer(words.iter().map(|word| Name::new(word, NameKind::Value)));
        }
    }

    /// If `id` is the cursor's word, this offers the phases that have a result at the current place.
    pub(super) fn offer_visible_phases(&mut self, id: &str) {
        if !self.is_cursor(id) {
            return;
        }
        // An inner phase hides an outer one of the same id, so it comes first.
        let mut visible = self.scope.visible_phases();
        visible.sort_by_key(|(_, phase)| std::cmp::Reverse(phase.depth));
        for (id, phase) in visible {
            let at = self.scope.frames[phase.depth].at;
            self.offer([Name::declared_in(at, &id, NameKind::Phase)]);
        }
    }

    /// If the cursor is at `continue` under `repeat`, this offers the phase itself.
    pub(super) fn offer_own_conversation(&self, id: &str) {
        if self.is_cursor(id) && self.scope.variable("iteration").is_some() {
            let this_phase = self.scope.current_phase();
            let frame = &self.scope.frames[this_phase.depth];
            let own_id = frame.written(this_phase.index).id;
            self.offer([Name::declared_in(frame.at, own_id, NameKind::Phase)]);
        }
    }

    /// If the cursor is among the `needs` of the phase `id`, this offers its other siblings.
    pub(super) fn offer_needs(&self, needs: &[String], id: &str, frame: &Frame) {
        if needs.iter().any(|need| self.is_cursor(need)) {
            let is_new = |other: &&str| *other != id && !needs.iter().any(|need| need == other);
            let siblings = frame.at.keys().filter(is_new);
            self.offer(siblings.map(|it| Name::declared_in(frame.at, it, NameKind::Phase)));
        }
    }

    /// If `name` is the cursor's word, this offers the named agents and the harnesses.
    pub(super) fn offer_agents(&self, name: &str) {
        if !self.is_cursor(name) {
            return;
        }
        let mut roots: Vec<At> = self.layers().iter().map(|layer| layer.root).collect();
        roots.extend(self.config.map(Document::at));
        for key in ["agents", "harnesses"] {
            for at in roots.iter().filter_map(|root| root.get(key)) {
                self.offer(names_in(at, NameKind::Agent));
            }
        }
        self.offer([Name::new(AUTO, NameKind::Agent).described(descriptions::AUTO)]);
        let harness = |name| Name::new(name, NameKind::Agent).described(descriptions::HARNESS);
        self.offer(self.harnesses.names().map(harness));
    }

    pub(super) fn offer_personas(&self, name: &str) {
        if self.is_cursor(name) {
            for persona in Persona::built_in_names()
                .into_iter()
                .filter_map(Persona::built_in)
            {
                self.offer([Name::new(&persona.name, NameKind::Value).described(persona.text)]);
            }
        }
    }

    /// If the cursor is at a key of the phase's `with` or `agents`, this offers the called workflow's
    /// inputs or agents that are not given yet.
    pub(super) fn offer_keys_of_callee(&self, phase_at: At, callee: &Document<Workflow>) {
        for (given_under, declared_under) in [("with", "inputs"), ("agents", "agents")] {
            if let Some(given) = phase_at.get(given_under)
                && let Some(declared) = callee.at().get(declared_under)
                && given.keys().any(|key| self.is_cursor(key))
            {
                let names = names_in(declared, NameKind::Key);
                self.offer(names.filter(|name| given.get(&name.label).is_none()));
            }
        }
    }
}

/// A name for each key of a map.
fn names_in(at: At, kind: NameKind) -> impl Iterator<Item = Name> {
    at.keys().map(move |key| Name::declared_in(at, key, kind))
}

fn inputs_of(workflow: &Document<Workflow>, kind: NameKind) -> Vec<Name> {
    let inputs = workflow.at().get("inputs").into_iter();
    inputs.flat_map(|at| names_in(at, kind)).collect()
}
