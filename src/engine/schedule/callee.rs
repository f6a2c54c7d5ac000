//! `uses`: enters a called workflow, which sees its inputs and nothing else of its caller's.

use std::rc::Rc;

use serde_json::{Map, Value};

use crate::engine::context::{Context, Scope};
use crate::engine::{Abort, Engine};
use crate::language::compile::convert_argument;
use crate::language::plan::Callee;
use crate::model::{CommitId, digests};

impl Engine<'_> {
    /// The context in which the phases of a called workflow run.
    pub(in crate::engine) async fn callee_context(
        &self,
        caller: &Context,
        callee: &Callee,
        start: Option<&CommitId>,
    ) -> Result<Context, Abort> {
        let inputs = self.callee_inputs(caller, callee, start).await?;
        let mut context = caller.clone();
        context.upstream = digests::upstream_with_inputs(&caller.upstream, &inputs);
        context.scope = Scope {
            callee_inputs: Some(Rc::new(inputs)),
            ..Scope::default()
        };
        context.loop_start = None;
        context.calls.workflow = callee.dir;
        context.calls.env = Rc::new(self.extend_env(&context, &callee.env, start).await?);
        context.guard = self.extend_guard(&context, &callee.guard, start).await?;
        Ok(context)
    }

    /// The value of each input: what `with` gives it, or else its default.
    async fn callee_inputs(
        &self,
        caller: &Context,
        callee: &Callee,
        start: Option<&CommitId>,
    ) -> Result<Map<String, Value>, Abort> {
        let mut inputs = Map::new();
        for (name, input) in &callee.inputs {
            inputs.insert(name.clone(), input.default.clone().unwrap_or_default());
        }
        for (name, argument) in &callee.arguments {
            let value = self.argument_value(caller, argument, start).await?;
            let value = convert_argument(&callee.inputs[name], value).map_err(|error| {
                Abort::Fail(format!("`with`: the input `{name}` {}", error.problem))
            })?;
            inputs.insert(name.clone(), value);
        }
        Ok(inputs)
    }
}
