//! A plan's graph, as text, Mermaid or DOT; and its inputs.

use super::table;
use crate::compile::Plan;
use crate::compile::plan::{Action, Graph, Phase, Review};
use crate::template::show;
use crate::text;
use crate::workflow::phase::IfNeeds;

/// What a phase does, in a few words.
fn traits(phase: &Phase) -> Vec<String> {
    let panel = |review: &Review| format!("review by {} of {}", review.quorum, review.seats.len());
    let mut traits = match &phase.action {
        Action::Agent(action) => [
            Some(action.agent.describe()),
            action.check.as_ref().map(|_| "check".to_owned()),
            action.review.as_deref().map(panel),
        ]
        .into_iter()
        .flatten()
        .collect(),
        Action::Command(_) => vec!["command".to_owned()],
        Action::Review(review) => vec![panel(review)],
        Action::Question(_) => vec!["question".to_owned()],
        Action::Swarm(swarm) => vec![format!(
            "swarm of {}{}",
            swarm.workers.len(),
            if swarm.planner.is_some() {
                ", with a planner"
            } else {
                ""
            }
        )],
        Action::Group(group) => {
            vec![
                group
                    .callee
                    .as_ref()
                    .map_or("group".to_owned(), |callee| format!("uses {}", callee.name)),
            ]
        }
    };
    traits.extend(
        phase
            .each
            .as_ref()
            .map(|each| format!("for each {}", each.name)),
    );
    traits.extend(
        phase
            .repeat
            .as_ref()
            .map(|repeat| format!("up to {} passes", repeat.max)),
    );
    traits.extend(
        phase
            .condition
            .iter()
            .chain(phase.each.iter().flat_map(|each| &each.condition))
            .map(|test| format!("if {}", test.code.text)),
    );
    traits.extend((phase.if_needs == IfNeeds::Failed).then(|| "after a failure".to_owned()));
    traits.extend(phase.allow_failure.then(|| "may fail".to_owned()));
    traits
        .iter()
        .map(|words| text::headline(words, 70))
        .collect()
}

fn inner(phase: &Phase) -> Option<&Graph> {
    if let Action::Group(group) = &phase.action {
        Some(&group.graph)
    } else {
        None
    }
}

pub fn text(plan: &Plan) -> String {
    let rows = plan.graph.walk().into_iter().zip(plan.graph.outline()).map(
        |((path, phase, _), (_, needs))| {
            let needs = if needs.is_empty() {
                String::new()
            } else {
                format!("← {}", text::list(needs, 8))
            };
            vec![
                format!("{}{}", "  ".repeat(1 + path.matches('/').count()), phase.id),
                needs,
                traits(phase).join("; "),
            ]
        },
    );
    format!(
        "{}\n{}",
        text::headline(&plan.name, 100),
        table(&rows.collect::<Vec<_>>())
    )
}

/// How a format writes things. Nodes are numbered, so that no id of a user's can be one of its keywords.
struct Syntax {
    label: fn(&[String]) -> String,
    node: fn(&str, &str) -> String,
    open: fn(&str, &str) -> String,
    close: &'static str,
    /// Each end with whether it is a group.
    edge: fn((&str, bool), (&str, bool)) -> String,
}

fn draw(graph: &Graph, prefix: &str, syntax: &Syntax, lines: &mut Vec<String>) {
    let margin = "  ".repeat(prefix.matches('_').count() + 1);
    let name = |index: petgraph::graph::NodeIndex| format!("{prefix}{}", index.index());
    for &index in &graph.order {
        let phase = &graph.dag[index];
        let label = (syntax.label)(&[vec![phase.id.clone()], traits(phase)].concat());
        match inner(phase) {
            Some(group) => {
                lines.push(format!("{margin}{}", (syntax.open)(&name(index), &label)));
                draw(group, &format!("{}_", name(index)), syntax, lines);
                lines.push(format!("{margin}{}", syntax.close));
            }
            None => lines.push(format!("{margin}{}", (syntax.node)(&name(index), &label))),
        }
        let edge = |need| {
            (syntax.edge)(
                (&name(need), inner(&graph.dag[need]).is_some()),
                (&name(index), inner(phase).is_some()),
            )
        };
        lines.extend(
            graph
                .needs(index)
                .into_iter()
                .map(|need| format!("{margin}{}", edge(need))),
        );
    }
}

pub fn mermaid(plan: &Plan) -> String {
    let syntax = Syntax {
        label: |lines| {
            let escape = |c: char| {
                if c.is_alphanumeric() || " _-.,:/".contains(c) {
                    c.to_string()
                } else {
                    format!("#{};", u32::from(c))
                }
            };
            lines
                .iter()
                .map(|line| line.chars().map(escape).collect::<String>())
                .collect::<Vec<_>>()
                .join("<br>")
        },
        node: |name, label| format!("{name}[\"{label}\"]"),
        open: |name, label| {
            format!(
                "subgraph {name}[\"{}\"]",
                label.replacen("<br>", ": ", 1).replace("<br>", ", ")
            )
        },
        close: "end",
        edge: |(from, _), (to, _)| format!("{from} --> {to}"),
    };
    let mut lines = vec!["flowchart TD".to_owned()];
    draw(&plan.graph, "p", &syntax, &mut lines);
    lines.join("\n")
}

pub fn dot(plan: &Plan) -> String {
    let syntax = Syntax {
        label: |lines| {
            lines
                .iter()
                .map(|line| {
                    line.replace('\\', "\\\\")
                        .replace('"', "\\\"")
                        .replace('&', "&amp;")
                })
                .collect::<Vec<_>>()
                .join("\\n")
        },
        node: |name, label| format!("{name} [label=\"{label}\"]"),
        // An edge needs a node to end at, even where it is drawn only as far as the cluster.
        open: |name, label| {
            format!(
                "subgraph cluster_{name} {{ label=\"{label}\"; {name} [shape=point, style=invis]"
            )
        },
        close: "}",
        edge: |(from, leaves_group), (to, enters_group)| {
            let ends = [
                leaves_group.then(|| format!(" [ltail=cluster_{from}]")),
                enters_group.then(|| format!(" [lhead=cluster_{to}]")),
            ];
            format!(
                "{from} -> {to}{}",
                ends.into_iter().flatten().collect::<String>()
            )
        },
    };
    let title = (syntax.label)(&[text::headline(&plan.name, 100)]);
    let mut lines = vec![
        format!("digraph \"{title}\" {{"),
        "  compound=true; node [shape=box, style=rounded]".to_owned(),
    ];
    draw(&plan.graph, "p", &syntax, &mut lines);
    lines.join("\n") + "\n}"
}

/// What `flow run NAME --help` prints.
pub fn usage(plan: &Plan, written: &str) -> String {
    let required = plan
        .declared_inputs
        .iter()
        .filter(|(_, input)| input.default.is_none())
        .map(|(name, _)| format!(" {name}=…"));
    let rows = plan.declared_inputs.iter().map(|(name, input)| {
        let default = input.default.as_ref().map(|default| {
            if default.is_null() || *default == "" {
                "optional".to_owned()
            } else {
                format!("default: {}", show(default))
            }
        });
        let options = input
            .options
            .as_ref()
            .map(|options| format!("; one of {options}"))
            .unwrap_or_default();
        let about = format!(
            "{} [{}{options}]",
            input.description.as_deref().unwrap_or_default(),
            default.as_deref().unwrap_or("required")
        );
        vec![
            format!("  {name}"),
            format!("{:?}", input.kind).to_lowercase(),
            text::headline(&about.replace('\n', " "), 400),
        ]
    });
    let mut parts = Vec::from_iter(
        plan.description
            .as_ref()
            .map(|about| text::printable(about.trim()).into_owned()),
    );
    parts.push(format!(
        "Usage: flow run {}{} [OPTIONS]",
        text::shell_word(written),
        required.collect::<String>()
    ));
    parts.push(if plan.declared_inputs.is_empty() {
        "It has no inputs.".to_owned()
    } else {
        format!("Inputs:\n{}", table(&rows.collect::<Vec<_>>()))
    });
    parts.extend((!plan.named_agents.is_empty()).then(|| {
        format!(
            "Agents, for --agent NAME=MODEL: {}",
            plan.named_agents.join(", ")
        )
    }));
    parts.push("`flow run --help` lists the options.".to_owned());
    parts.join("\n\n")
}
