//! Compiles templates and expressions, and the prompts, commands and maps that are made of them.

use super::Compiler;
use super::scope::RESERVED_NAMES;
use crate::base::text;
use crate::language::plan::{Bound, Command, Env, Outputs};
use crate::language::workflow::root::InputType;
use crate::loading::diagnostic::Code;
use crate::loading::forms::{self, Named, Strings, Text, TextOrList};
use crate::loading::node::{At, Kind};
use crate::loading::source::Place;
use crate::template::{self, Expression, Template};

impl Compiler<'_> {
    /// Compiles the scalar at `at`, as it is spelt in the file.
    pub(super) fn template(&mut self, at: At) -> Bound<Template> {
        self.template_from(&at.spelling(), &at.place())
    }

    pub(super) fn optional_template(
        &mut self,
        text: Option<&str>,
        at: At,
    ) -> Option<Bound<Template>> {
        text.map(|text| self.template_from(text, &at.place()))
    }

    fn template_from(&mut self, text: &str, place: &Place) -> Bound<Template> {
        let text = self.finished_template(text);
        let (code, references) = Template::compile(&text, place, self.files, self.diagnostics);
        let uses = self.check_references(&references);
        Bound { code, uses }
    }

    pub(super) fn expression(&mut self, text: &str, at: At) -> Bound<Expression> {
        let text = self.finished_expression(text);
        let (mut code, references) = Expression::compile(&text, &at.place(), self.diagnostics);
        let inputs = self.workflow.value.inputs.0.iter();
        code.number_inputs = inputs
            .filter(|(name, input)| input.kind == InputType::Number && text.contains(*name))
            .map(|(name, _)| name.clone())
            .collect();
        let uses = self.check_references(&references);
        Bound { code, uses }
    }

    pub(super) fn optional_expression(
        &mut self,
        text: Option<&str>,
        at: At,
    ) -> Option<Bound<Expression>> {
        text.map(|text| self.expression(text, at))
    }

    /// Compiles the prompt of the map at `at`: each file of its `prompt_file`, then its `prompt`.
    pub(super) fn prompt(
        &mut self,
        files: Option<&Strings>,
        text: Option<&str>,
        at: At,
    ) -> Vec<Bound<Template>> {
        let mut parts = Vec::new();
        for (index, name) in files.iter().flat_map(|files| &files.0).enumerate() {
            match self.files.read_beside(at.source, name) {
                Ok(source) => parts.push(self.template_from(&source.text, &Place::whole(&source))),
                Err(why) => {
                    let place = at.key("prompt_file").item(index).place();
                    let message = format!("cannot read `{name}`: {why}");
                    self.diagnostics
                        .error(Code::UnreadableFile, place, message)
                        .help(at.source.hint_for(name));
                }
            }
        }
        parts.extend(self.optional_template(text, at.key("prompt")));
        parts
    }

    pub(super) fn env(&mut self, env: Option<&forms::Env>, at: At) -> Env {
        if let Some(Text(path)) = env.and_then(|env| env.0.get("PATH")) {
            self.warn_of_variable_in_path(path, at.key("PATH"));
        }
        env.iter()
            .flat_map(|env| env.0.keys())
            .map(|name| (name.clone(), self.template(at.key(name))))
            .collect()
    }

    /// No shell reads the values of `env`, so `$PATH` in one is the name of a folder.
    fn warn_of_variable_in_path(&mut self, path: &str, at: At) {
        if path.contains("$PATH") || path.contains("${PATH") {
            let message = "`$PATH` is not expanded here, so the usual commands will not be found";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("remove `PATH`, and list the project's folders under `workspace.path`")
                .as_warning();
        }
    }

    pub(super) fn outputs(&mut self, outputs: &Named<Text>, at: At) -> Outputs {
        outputs
            .0
            .iter()
            .map(|(name, Text(text))| (name.clone(), self.expression(text, at.key(name))))
            .collect()
    }

    pub(super) fn command(&mut self, written: &TextOrList, at: At) -> Command {
        match written {
            TextOrList::List(words) => {
                if let Some(Text(program)) = words.first() {
                    self.check_program_name(program, at.item(0));
                }
                let argv = (0..words.len()).map(|index| self.template(at.item(index)));
                Command::Argv(argv.collect())
            }
            TextOrList::Text(Text(script)) => {
                self.report_tags_in_script(script, at);
                Command::Script(script.clone())
            }
        }
    }

    /// Reports a whole command line where the name of a program belongs.
    fn check_program_name(&mut self, program: &str, at: At) {
        let is_path_or_template = program.contains(['/', '{']);
        if program.contains(' ') && !is_path_or_template {
            let message = format!("`{program}` is not the name of a program");
            let help = "a list is one program and its arguments; for several commands, write a \
                        script with `&&` or under `|`";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help(help);
        }
    }

    fn report_tags_in_script(&mut self, script: &str, at: At) {
        for span in template::tags(script) {
            let tag = template::tag_text(script, span);
            if !self.is_tag_for_flow(tag) {
                continue;
            }
            let place = at.place().within(script, span);
            let shown = text::headline(tag, 80);
            let message =
                "shell scripts are never templated, so that a reply cannot become a command";
            let help = format!(
                "pass it through `env: {{ VALUE: '{shown}' }}` and use \"$VALUE\"; or use `stdin`, \
                 or the argv form, `[program, '{shown}']`"
            );
            self.diagnostics
                .error(Code::TemplatedScript, place, message)
                .help(help);
        }
    }

    /// Warns if an item of a list that is written out has a tag, which will not be rendered.
    pub(super) fn warn_of_tags_in_item(&mut self, at: At) {
        let Kind::String(text) = &at.node.kind else {
            return;
        };
        if template::tags(text).any(|span| self.is_tag_for_flow(template::tag_text(text, span))) {
            let message = "the items of a list are not templates, so this tag stays as it is";
            self.diagnostics
                .error(Code::Template, at.place(), message)
                .help("write the list as an expression, as in \"[inputs.first, 'second']\"")
                .as_warning();
        }
    }

    /// Whether a `{{…}}` names flow's data, rather than being meant for another program.
    fn is_tag_for_flow(&self, tag: &str) -> bool {
        if !tag.ends_with("}}") {
            return false;
        }
        let is_flow_name = |name: &str| {
            name == "item" || RESERVED_NAMES.contains(&name) || self.scope.variable(name).is_some()
        };
        let is_flow_path = |word: &str| {
            word.split_once(['.', '['])
                .is_some_and(|(root, _)| is_flow_name(root))
        };
        let inside = tag.trim_matches(['{', '}', '~', ' ']);
        // A bare name counts only if it is the whole tag, because Go's templates have an `index`
        // that takes arguments.
        is_flow_name(inside)
            || inside.starts_with("file ")
            || inside.split([' ', '(']).any(is_flow_path)
    }
}
