//! Inputs that are past a limit. A test checks each one's message and memory, and a benchmark times
//! it. The YAML is in flow style, which keeps generated nesting short.

use super::support::Project;

/// A project that `flow run` must refuse or fail, without running out of memory.
pub struct Oversized {
    pub name: &'static str,
    /// The path and text of each file, starting with flow.yaml.
    pub files: Vec<(String, String)>,
    /// The code that `flow run` exits with.
    pub code: i32,
    /// Words that `flow run` must print.
    pub words: &'static str,
    /// Whether it is too slow for a debug build, and so is left to the benchmark.
    pub is_slow_unoptimised: bool,
}

impl Oversized {
    pub fn project(&self) -> Project {
        let project = Project::new();
        for (path, text) in &self.files {
            project.write(path, text);
        }
        project
    }

    fn with(mut self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        self.files.extend(files);
        self
    }
}

fn case(name: &'static str, workflow: String, code: i32, words: &'static str) -> Oversized {
    Oversized {
        name,
        files: vec![("flow.yaml".to_owned(), workflow)],
        code,
        words,
        is_slow_unoptimised: name == "300,000 phases",
    }
}

/// `inside`, wrapped `depth` times in `open` and `close`.
fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

/// A workflow in which each level of YAML aliases repeats the level before it nine times.
fn aliases(first: &str, levels: usize) -> String {
    let level = |n: usize| {
        format!(
            "x-{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(",")
        )
    };
    format!(
        "x-0: &a0 {first}\n{}phases: {{a: {{run: x}}}}",
        (1..levels).map(level).collect::<String>()
    )
}

/// A workflow whose one phase has `expression` as its `if`.
fn condition(expression: &str) -> String {
    format!("phases: {{a: {{run: 'true', if: \"{expression}\"}}}}")
}

/// A workflow that renders `text`, with a list of 1,000 items as the input `l`.
fn template(text: &str) -> String {
    let list = format!("[{}]", vec!["1"; 1000].join(","));
    format!(
        "inputs: {{l: {{type: array, default: {list}}}}}\nphases: {{a: {{run: cat, stdin: '{text}'}}}}"
    )
}

/// The file `reply`, which a phase prints as its output.
fn reply(text: String) -> [(String, String); 1] {
    [("reply".to_owned(), text)]
}

pub fn all() -> Vec<Oversized> {
    let phases = |count| {
        (0..count)
            .map(|n| format!("  p{n}: {{run: x}}\n"))
            .collect::<String>()
    };
    let calls = |n: usize, width| {
        (0..width)
            .map(|p| format!("  p{p}: {{uses: ./w{}.yaml}}\n", n + 1))
            .collect::<String>()
    };
    let callees = |depth: usize, width| {
        let leaf = (format!("w{depth}.yaml"), "phases: {a: {run: x}}".to_owned());
        (1..depth)
            .map(move |n| {
                (
                    format!("w{n}.yaml"),
                    format!("phases:\n{}", calls(n, width)),
                )
            })
            .chain([leaf])
    };
    let includes = (0..30).map(|n| {
        (
            format!("p{n}.md"),
            format!("{{{{> ./p{}.md}}}}", n + 1).repeat(if n < 29 { 9 } else { 0 }) + "x",
        )
    });
    let shaped = "phases: {a: {run: cat $FLOW_WORKFLOW_DIR/reply, output_schema: {}}}";
    let from_folder = "phases: {a: {queue: {dir: tasks}, workers: [{agent: h}]}}\nharnesses: {h: {command: [cat]}}";
    let task = |name: &str, text| [(format!("tasks/pending/{name}"), text)];
    let doubled = (0..40).fold("'xxxxxxxx'".to_owned(), |inner, _| {
        format!("[{inner}].map(s, s + s)[0]")
    });
    let replaced = format!(".replace('x', '{}')", "x".repeat(1000)).repeat(3);
    let wide = format!("'{0}'.replace('x', '{0}')", "x".repeat(180));
    vec![
        case(
            "a file of 9 MiB",
            format!("# {}", "x".repeat(9 << 20)),
            2,
            "limit of 8 MiB",
        ),
        case(
            "20,001 phases",
            format!("phases:\n{}", phases(20_001)),
            2,
            "20,000",
        ),
        case(
            "300,000 phases",
            format!("phases:\n{}", phases(300_000)),
            2,
            "limit",
        ),
        case(
            "66 levels",
            nested("{phases: {a: ", "{run: x}", "}}", 66),
            2,
            "64",
        ),
        case(
            "uses, 17 deep",
            format!("phases:\n{}", calls(0, 1)),
            2,
            "limit of 16",
        )
        .with(callees(17, 1)),
        case(
            "uses that multiply",
            format!("phases:\n{}", calls(0, 10)),
            2,
            "20,000",
        )
        .with(callees(12, 10)),
        case("aliases that multiply", aliases("[1]", 12), 2, "limit"),
        case(
            "aliases of a long text",
            aliases(&"x".repeat(1 << 20), 6),
            2,
            "limit",
        ),
        case(
            "a deep file",
            format!("x-deep: {}", nested("[", "", "]", 1_000_000)),
            2,
            "limit",
        ),
        case(
            "a deep block",
            format!("x-deep:\n {}", "- ".repeat(1_000_000)),
            2,
            "limit",
        ),
        case(
            "deep blocks in a template",
            template(&nested("{{#if run.id}}", "", "{{/if}}", 100_000)),
            2,
            "limit",
        ),
        case(
            "a deep tag",
            template(&format!(
                "{{{{len {}}}}}",
                nested("(len ", "run.id", ")", 100_000)
            )),
            2,
            "limit",
        ),
        case(
            "a deep literal in a tag",
            template(&format!("{{{{len {}}}}}", nested("[", "", "]", 100_000))),
            2,
            "limit",
        ),
        case(
            "a long chain of else",
            template(&format!(
                "{{{{#if run.id}}}}{}{{{{/if}}}}",
                "{{else if run.id}}".repeat(100_000)
            )),
            2,
            "limit",
        ),
        case(
            "includes that multiply",
            template("{{> ./p0.md}}"),
            2,
            "limit",
        )
        .with(includes),
        case(
            "loops that multiply",
            template(&nested("{{#each @root.inputs.l}}", "words", "{{/each}}", 4)),
            1,
            "limit",
        ),
        case(
            "empty loops that multiply",
            template(&nested("{{#each @root.inputs.l}}", "", "{{/each}}", 4)),
            1,
            "limit",
        ),
        case(
            "a deep expression",
            condition(&nested("!(", "true", ")", 500_000)),
            2,
            "limit",
        ),
        case(
            "a long sum",
            condition(&format!("{}1 > 0", "1+".repeat(500_000))),
            2,
            "limit",
        ),
        case(
            "a long path",
            condition(&format!("run{}", ".a".repeat(500_000))),
            2,
            "limit",
        ),
        case(
            "a long range",
            condition("size(lists.range(9000000000)) > 0"),
            1,
            "maximum",
        ),
        case(
            "ranges that multiply",
            condition(&format!(
                "size({}) > 0",
                nested("lists.range(9000).map(n, ", "n", ")", 3)
            )),
            1,
            "limit",
        ),
        case(
            "a filter that keeps nothing",
            condition("[lists.range(200000)].all(l, size(l.filter(n, -1 in l)) > 0)"),
            1,
            "limit",
        ),
        case(
            "loops in a key",
            condition(&format!("{{size({doubled}): true}}[0]")),
            1,
            "limit",
        ),
        case(
            "replacing that multiplies",
            condition(&format!("size('x'{replaced}) > 0")),
            1,
            "limit",
        ),
        case(
            "joining that multiplies",
            condition(&format!("size({wide}.split('').join({wide})) > 0")),
            1,
            "limit",
        ),
        case(
            "a long list made distinct",
            condition("size(lists.range(900000).distinct()) > 0"),
            1,
            "limit",
        ),
        case(
            "text that doubles",
            condition(&format!("size({doubled}) > 0")),
            1,
            "limit",
        ),
        case(
            "10,001 items",
            "phases: {a: {run: x, for_each: lists.range(10001)}}".to_owned(),
            1,
            "10,000",
        ),
        case(
            "10,001 listed items",
            format!(
                "phases: {{a: {{run: x, for_each: [{}]}}}}",
                "1,".repeat(10_001)
            ),
            2,
            "10,000",
        ),
        case(
            "output without end",
            "phases: {a: {run: [yes]}}".to_owned(),
            1,
            "16 MiB",
        ),
        case(
            "a reply without end",
            "{harnesses: {h: {command: [yes]}}, phases: {a: {agent: h, prompt: x}}}".to_owned(),
            1,
            "16 MiB",
        ),
        case("deep output", shaped.to_owned(), 1, "limit")
            .with(reply(nested("[", "", "]", 1_000_000))),
        case("a deep task", from_folder.to_owned(), 1, "limit")
            .with(task("a.json", nested("[", "", "]", 500_000))),
        case("a deep task in EDN", from_folder.to_owned(), 1, "64 levels")
            .with(task("a.edn", nested("[", "", "]", 500_000))),
        case("deep sets in EDN", from_folder.to_owned(), 1, "64 levels").with(task(
            "a.edn",
            format!("#{{{0} [{0}]}}", nested("[", "", "]", 250_000)),
        )),
    ]
}
