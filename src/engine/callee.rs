//! Enters a called workflow, which sees its inputs and nothing else of its caller's.

use std::rc::Rc;

use serde_json::{Map, Value};

use super::context::Context;
use super::{Abort, Engine};
use crate::compile::admit_input;
use crate::compile::plan::Callee;
use crate::digest::Digest;
use crate::git::CommitId;

impl Engine<'_> {
    pub(super) async fn enter(
        &self,
        context: &Context,
        callee: &Callee,
        start: Option<&CommitId>,
    ) -> Result<Context, Abort> {
        let mut inputs: Map<_, _> = callee
            .inputs
            .iter()
            .map(|(name, input)| (name.clone(), input.default.clone().unwrap_or_default()))
            .collect();
        for (name, argument) in &callee.arguments {
            let mut rendered = Vec::new();
            for template in argument.templates() {
                rendered.push((
                    self.render(context, template, start).await?,
                    self.data(context, &template.uses).await?,
                ));
            }
            let mut rendered = rendered.into_iter();
            let value: Value = argument
                .value(&mut |_| Ok(rendered.next().unwrap_or_default()))
                .map_err(Abort::Fail)?;
            let misfit = |(why, _)| Abort::Fail(format!("`with`: the input `{name}` {why}"));
            inputs.insert(
                name.clone(),
                admit_input(&callee.inputs[name], value).map_err(misfit)?,
            );
        }
        let mut inside = Context {
            upstream: Digest::of(&(&context.upstream, &inputs)),
            inputs_of_callee: Some(Rc::new(inputs)),
            workflow: callee.dir,
            levels: Vec::new(),
            variables: Vec::new(),
            phase: None,
            pass: None,
            previous: None,
            loop_start: None,
            ..context.clone()
        };
        inside.env = Rc::new(self.extend_env(&inside, &callee.env, start).await?);
        Ok(inside)
    }
}
