//! Writes a plan's graph in Mermaid, or in Graphviz's DOT.

use petgraph::graph::NodeIndex;

use super::describe_phase;
use crate::base::text;
use crate::language::plan::{Action, Graph, Plan};

pub fn mermaid(plan: &Plan) -> String {
    let mut lines = vec!["flowchart TD".to_owned()];
    write_graph::<Mermaid>(&plan.graph, "p", &mut lines);
    lines.join("\n")
}

pub fn dot(plan: &Plan) -> String {
    let title = Dot::escape(&text::headline(&plan.name, 100));
    let mut lines = vec![
        format!("digraph \"{title}\" {{"),
        "  compound=true; node [shape=box, style=rounded]".to_owned(),
    ];
    write_graph::<Dot>(&plan.graph, "p", &mut lines);
    lines.push("}".to_owned());
    lines.join("\n")
}

/// A phase in a diagram.
struct Node {
    /// A name such as `p2_0`. The phase's own id could be a keyword of the diagram's language.
    name: String,
    is_group: bool,
}

/// How a diagram language writes each part of a graph.
trait Syntax {
    /// What goes between the lines of a label.
    const LINE_BREAK: &str;
    const GROUP_END: &str;

    /// Makes one line of text safe inside a quoted label.
    fn escape(line: &str) -> String;
    fn node(name: &str, label: &str) -> String;
    fn group_start(name: &str, label: &str) -> String;
    fn edge(from: &Node, to: &Node) -> String;
}

/// Writes the nodes and edges of a graph. The name of each node is `prefix` and then its number.
fn write_graph<S: Syntax>(graph: &Graph, prefix: &str, lines: &mut Vec<String>) {
    let depth = prefix.matches('_').count();
    let margin = "  ".repeat(depth + 1);
    let node_at = |index: NodeIndex| Node {
        name: format!("{prefix}{}", index.index()),
        is_group: matches!(graph.dag[index].action, Action::Group(_)),
    };
    for &index in &graph.order {
        let phase = &graph.dag[index];
        let node = node_at(index);
        let mut label_lines = vec![S::escape(&phase.id)];
        label_lines.extend(describe_phase(phase).iter().map(|fact| S::escape(fact)));
        let label = label_lines.join(S::LINE_BREAK);
        if let Action::Group(group) = &phase.action {
            lines.push(format!("{margin}{}", S::group_start(&node.name, &label)));
            write_graph::<S>(&group.graph, &format!("{}_", node.name), lines);
            lines.push(format!("{margin}{}", S::GROUP_END));
        } else {
            lines.push(format!("{margin}{}", S::node(&node.name, &label)));
        }
        for need in graph.needs(index) {
            lines.push(format!("{margin}{}", S::edge(&node_at(need), &node)));
        }
    }
}

struct Mermaid;

impl Syntax for Mermaid {
    const LINE_BREAK: &str = "<br>";
    const GROUP_END: &str = "end";

    fn escape(line: &str) -> String {
        let mut escaped = String::new();
        for character in line.chars() {
            if character.is_alphanumeric() || " _-.,:/".contains(character) {
                escaped.push(character);
            } else {
                escaped += &format!("#{};", u32::from(character));
            }
        }
        escaped
    }

    fn node(name: &str, label: &str) -> String {
        format!("{name}[\"{label}\"]")
    }

    fn group_start(name: &str, label: &str) -> String {
        let one_line = label
            .replacen(Self::LINE_BREAK, ": ", 1)
            .replace(Self::LINE_BREAK, ", ");
        format!("subgraph {name}[\"{one_line}\"]")
    }

    fn edge(from: &Node, to: &Node) -> String {
        format!("{} --> {}", from.name, to.name)
    }
}

struct Dot;

impl Syntax for Dot {
    const LINE_BREAK: &str = "\\n";
    const GROUP_END: &str = "}";

    fn escape(line: &str) -> String {
        line.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('&', "&amp;")
    }

    fn node(name: &str, label: &str) -> String {
        format!("{name} [label=\"{label}\"]")
    }

    /// Opens a cluster with an invisible node in it, since an edge can only end at a node.
    fn group_start(name: &str, label: &str) -> String {
        format!("subgraph cluster_{name} {{ label=\"{label}\"; {name} [shape=point, style=invis]")
    }

    fn edge(from: &Node, to: &Node) -> String {
        let mut edge = format!("{} -> {}", from.name, to.name);
        if from.is_group {
            edge += &format!(" [ltail=cluster_{}]", from.name);
        }
        if to.is_group {
            edge += &format!(" [lhead=cluster_{}]", to.name);
        }
        edge
    }
}
